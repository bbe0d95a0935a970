<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="cells" file="/include/cells.cl"/>
## A recurrence whose W_hh fits a work-group's registers, where it stays for all steps. A work-group
## takes one sequence. The arguments are those of generic/recurrent.cl, but w is always W_hh.
##
## A team of neighbouring work-items has UNITS units, and a pair of them does each unit's formulas.
## Each member holds QUADS fours of the weights of every unit and gate: of their rows going forward,
## and of their columns going back. So a step reads only `operand` from local memory, each four for
## all its units, and what it needs from global memory was asked for a step ago.
<% blocks = gates if backward else 1 %>
${real.declare(1)}
${teams.declare()}
#define HIDDEN ${hidden}
#define GATES ${gates}
#define SAVED ${saved_blocks}
#define UNITS ${units}
#define TEAM (2 * UNITS)
#define QUADS DIVIDE_UP(HIDDEN, 4 * TEAM)
#define EACH_GATE UNROLL for (int gate = 0; gate < GATES; gate++)
#define EACH_UNIT UNROLL for (int own = 0; own < UNITS; own++)
#define AT(x, blocks, block) x[(token * blocks + block) * HIDDEN + unit]
#define OF_SEQUENCE(x) x[get_group_id(0) * HIDDEN + unit]
#define TOKEN(step) (origin + (int)get_group_id(0) * sequence_stride + (step) * step_stride)
#define OPERAND(step, block) ((local float *)operand[(step) & 1][block])

<%def name="enter()">
    // One step's operand is written while the last's may still be read. Its padding stays zero.
    local float4 operand[2][${blocks}][QUADS * TEAM];
    local float scratch[${1 if ptx else f"GATES * UNITS * {group}"}];
    const int member = get_local_id(0) % TEAM;
    const int unit = min((int)get_local_id(0) / 2, HIDDEN - 1);
    const bool is_leader = member % 2 == 0 && get_local_id(0) < 2 * HIDDEN;
    float4 weights[UNITS][GATES][QUADS];
    EACH_UNIT EACH_GATE
        UNROLL for (int quad = 0; quad < QUADS; quad++) {
            const int served = min((int)get_local_id(0) / TEAM * UNITS + own, HIDDEN - 1);
            global const float *from =
                w + gate * HIDDEN * HIDDEN + served${"" if backward else " * HIDDEN"};
            const int4 terms = 4 * (quad * TEAM + member) + (int4)(0, 1, 2, 3);
            const int4 at = min(terms, (int4)(HIDDEN - 1))${" * HIDDEN" if backward else ""};
            const float4 four = (float4)(from[at.x], from[at.y], from[at.z], from[at.w]);
            weights[own][gate][quad] = select((float4)0, four, terms < HIDDEN);
        }
    SPREAD(i, 2 * ${blocks} * QUADS * TEAM) ((local float4 *)operand)[i] = 0;
    SYNC;
</%def>

## Declares `sums`: the weights times this step's operand, for each gate, or going back in all.
## They are complete in a unit's leader.
<%def name="multiply()">
    <% count = 1 if backward else gates %>
    SYNC;
    float partial[UNITS][GATES] = {0};
    UNROLL for (int quad = 0; quad < QUADS; quad++)
        EACH_GATE {
            const int block = ${"gate" if backward else 0};
            const float4 four = operand[step & 1][block][quad * TEAM + member];
            EACH_UNIT {
    % for lane in "xyzw":
                partial[own][gate] += four.${lane} * weights[own][gate][quad].${lane};
    % endfor
            }
        }
% if backward:
    EACH_UNIT EACH_GATE if (gate) partial[own][0] += partial[own][gate];
% endif
    float sums[${count}];
% if ptx:
    UNROLL for (int n = 0; n < ${count}; n++) {
        // Each exchange halves the units of which a member has sums.
        UNROLL for (int kept_units = UNITS / 2; kept_units > 0; kept_units /= 2)
            UNROLL for (int own = 0; own < kept_units; own++) {
                const bool is_upper = member & 2 * kept_units;
                const float lower = partial[own][n];
                const float upper = partial[own + kept_units][n];
                const float got = exchange(is_upper ? lower : upper, 2 * kept_units, scratch);
                partial[own][n] = (is_upper ? upper : lower) + got;
            }
        sums[n] = team_sum(partial[0][n], 2, scratch);
    }
% else:
    UNROLL for (int n = 0; n < ${count}; n++)
        EACH_UNIT scratch[(n * UNITS + own) * ${group} + get_local_id(0)] = partial[own][n];
    SYNC;
    UNROLL for (int n = 0; n < ${count}; n++) {
        const int first = (n * UNITS + member / 2) * ${group} + get_local_id(0) - member;
        sums[n] = 0;
        UNROLL for (int other = 0; other < TEAM; other++) sums[n] += scratch[first + other];
    }
% endif
</%def>

<%def name="layout()">
    int sequences, int steps, int origin, int sequence_stride, int step_stride
</%def>

% if not backward:
kernel void ${name}(global float *y, global float *saved, global float *memory,
                    global const float *projected, global const float *start,
                    global const float *w, global const float *bias, ${layout()}) {
    ${enter()}
    float added[GATES];
    float ahead[GATES];
    int token = TOKEN(0);
    EACH_GATE {
        added[gate] = bias ? bias[gate * HIDDEN + unit] : 0.0f;
        ahead[gate] = AT(projected, GATES, gate);
    }
    float previous = start ? OF_SEQUENCE(start) : 0.0f;
    float c = memory && is_leader ? OF_SEQUENCE(memory) : 0.0f;
    for (int step = 0; step < steps; step++) {
        if (is_leader) OPERAND(step, 0)[unit] = previous;
        float p[GATES];
        token = TOKEN(min(step + 1, steps - 1));
        EACH_GATE {
            p[gate] = ahead[gate];
            ahead[gate] = AT(projected, GATES, gate);
        }
        ${multiply()}
        float s[GATES];
        EACH_GATE s[gate] = sums[gate] + added[gate];
        ${cells.step(cell)}
        token = TOKEN(step);
        if (is_leader) AT(y, 1, 0) = h;
        if (is_leader && saved) {
            UNROLL for (int n = 0; n < SAVED - 1; n++) AT(saved, SAVED, n) = kept[n];
            AT(saved, SAVED, SAVED - 1) = previous;
        }
        previous = h;
    }
    if (is_leader && memory) OF_SEQUENCE(memory) = c;
}
% else:
kernel void ${name}(global float *d_projected, global float *d_state, global float *d_start,
                    global float *d_memory, global const float *g, global const float *saved,
                    global const float *w, ${layout()}) {
    ${enter()}
    float ahead[SAVED];
    int token = TOKEN(steps - 1);
    UNROLL for (int n = 0; n < SAVED; n++) ahead[n] = AT(saved, SAVED, n);
    float g_ahead = AT(g, 1, 0);
    float from_later = 0;
    float dc = d_memory && is_leader ? OF_SEQUENCE(d_memory) : 0.0f;
    for (int step = steps - 1; step >= 0; step--) {
        const float dh = g_ahead + from_later;
        float kept[SAVED];
        token = TOKEN(max(step - 1, 0));
        g_ahead = AT(g, 1, 0);
        UNROLL for (int n = 0; n < SAVED; n++) {
            kept[n] = ahead[n];
            ahead[n] = AT(saved, SAVED, n);
        }
        ${cells.derivative(cell)}
        token = TOKEN(step);
        if (is_leader)
            EACH_GATE {
                OPERAND(step, gate)[unit] = ds[gate];
                AT(d_projected, GATES, gate) = dp[gate];
                if (d_state) AT(d_state, GATES, gate) = ds[gate];
            }
        ${multiply()}
        from_later = d_previous + sums[0];
    }
    if (is_leader) OF_SEQUENCE(d_start) = from_later;
    if (is_leader && d_memory) OF_SEQUENCE(d_memory) = dc;
}
% endif
