<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## A whole GRU recurrence in one launch. Sequences do not depend on each other, so a work-group takes ROWS of them
## through every step. With i = x·W_ihᵀ + b_ih, made beforehand for all steps, and s = h·W_hhᵀ + b_hh:
##
##     reset = sigmoid(i[0] + s[0])        fresh = tanh(i[2] + reset s[2])
##     keep = sigmoid(i[1] + s[1])         h = fresh + keep (h - fresh)
##
## Each step alternates a product, `products` = `operand`·w, with these formulas or their derivatives.
## w is [DEPTH][COLUMNS]: W_hhᵀ forward, and W_hh backward. A `token` is a (sequence, step) pair, and tensors hold a
## few HIDDEN-wide blocks for each.
<%
    depth, columns = (3 * hidden, hidden) if backward else (hidden, 3 * hidden)
    vectors = -(-columns // lanes)
%>
${real.declare(lanes, aligned=not cpu)}
${teams.declare()}
#define HIDDEN ${hidden}
#define ROWS ${rows}
#define DEPTH ${depth}
#define COLUMNS ${columns}
#define VECTORS ${vectors}
#define SLICES ${slices}  // a GPU cuts each sum into these, to occupy all its work-items
#define SLACK ${16 if cpu else 0}  // a CPU's last vector runs past the end of a row

% if cpu:
${registers.declare()}
#define READ(from) vload16(0, from)
#define WRITE(v, to) vstore16(v, 0, to)
% else:
#define READ(from) (*(local real *)(from))
#define WRITE(v, to) *(local real *)(to) = (v)
% endif
#define AT(x, blocks, block) load(x + (token * blocks + block) * HIDDEN + i, HIDDEN - i)
#define PUT(x, blocks, block, v) store(v, x + (token * blocks + block) * HIDDEN + i, HIDDEN - i)
#define OF_SEQUENCE(x) (x ? load(x + (first + row) * HIDDEN + i, HIDDEN - i) : (real)0)

INLINE real sum_slices(local float *products) {
    real total = 0;
    UNROLL for (int slice = 0; slice < SLICES; slice++) total += READ(products + slice * ROWS * (COLUMNS + SLACK));
    return total;
}

<%def name="enter()">
    local float operand[ROWS][DEPTH + 3 * SLACK] __attribute__((aligned(64)));
    local float products[SLICES][ROWS][COLUMNS + SLACK] __attribute__((aligned(64)));
    const int first = get_group_id(0) * ROWS, height = min(ROWS, sequences - first);
</%def>

## Runs the body for each vector, at `i`, of each of the group's sequences. The same work-item always gets the
## same ones.
<%def name="each_unit()">
    SPREAD(unit, height * DIVIDE_UP(HIDDEN, LANES)) {
        const int row = unit / DIVIDE_UP(HIDDEN, LANES), i = unit % DIVIDE_UP(HIDDEN, LANES) * LANES;
        ${caller.body()}
    }
</%def>

<%def name="multiply()">
% if cpu:
    <%registers:product rows="height" vectors="VECTORS" depth="DEPTH" tile_rows="${min(rows, 4)}"
                        a="operand[min((int)row, height - 1)][k]"
                        b="load(w + k * COLUMNS + vector * LANES, COLUMNS % LANES ? COLUMNS - vector * LANES : LANES)">
        WRITE(sum, products[0][row] + vector * LANES);
    </%registers:product>
% else:
    SYNC;
    SPREAD(task, SLICES * VECTORS) {
        const int slice = task / VECTORS, column = task % VECTORS * LANES, span = DIVIDE_UP(DEPTH, SLICES);
        real totals[ROWS] = {0};
        #pragma unroll 8
        for (int k = slice * span; k < min(DEPTH, (slice + 1) * span); k++) {
            const real weights = load(w + k * COLUMNS + column, LANES);
            UNROLL for (int row = 0; row < ROWS; row++) totals[row] += operand[min(row, height - 1)][k] * weights;
        }
        UNROLL for (int row = 0; row < ROWS; row++) WRITE(totals[row], products[slice][row] + column);
    }
    SYNC;
% endif
</%def>

## A step_stride below zero runs the sequence backwards; `origin` is then its last token.
<%def name="sizes()">int sequences, int steps, int origin, int sequence_stride, int step_stride</%def>

% if not backward:
// `kept` gets five blocks for the backward pass: reset, keep, fresh, s[2] and the earlier h. It, start and bias
// may be null.
kernel void gru(global float *y, global float *kept, global const float *projected, global const float *start,
                global const float *w, global const float *bias, ${sizes()}) {
    ${enter()}
    <%self:each_unit>WRITE(OF_SEQUENCE(start), operand[row] + i);</%self:each_unit>
    for (int step = 0; step < steps; step++) {
        ${multiply()}
        <%self:each_unit>
            const int token = origin + (first + row) * sequence_stride + step * step_stride;
            real s[3];
            UNROLL for (int gate = 0; gate < 3; gate++)
                s[gate] = sum_slices(products[0][row] + gate * HIDDEN + i)
                        + (bias ? load(bias + gate * HIDDEN + i, HIDDEN - i) : 0);
            const real reset = sigmoid(AT(projected, 3, 0) + s[0]), keep = sigmoid(AT(projected, 3, 1) + s[1]);
            const real fresh = fast_tanh(AT(projected, 3, 2) + reset * s[2]), earlier = READ(operand[row] + i);
            const real h = fresh + keep * (earlier - fresh);
            WRITE(h, operand[row] + i);
            PUT(y, 1, 0, h);
            if (kept) {
                PUT(kept, 5, 0, reset), PUT(kept, 5, 1, keep), PUT(kept, 5, 2, fresh);
                PUT(kept, 5, 3, s[2]), PUT(kept, 5, 4, earlier);
            }
        </%self:each_unit>
    }
}
% else:
// Gives the gradients of i and s. d_start gathers that of h on the way, and ends as that of the first state.
kernel void gru_backward(global float *d_projected, global float *d_state, global float *d_start, global const float *g,
                         global const float *kept, global const float *w, ${sizes()}) {
    ${enter()}
    for (int step = steps - 1; step >= 0; step--) {
        <%self:each_unit>
            const int token = origin + (first + row) * sequence_stride + step * step_stride;
            const real from_later = step == steps - 1 ? (real)0
                                                      : OF_SEQUENCE(d_start) + sum_slices(products[0][row] + i);
            const real dh = AT(g, 1, 0) + from_later;
            const real reset = AT(kept, 5, 0), keep = AT(kept, 5, 1), fresh = AT(kept, 5, 2);
            const real d_fresh = dh * (1 - keep) * (1 - fresh * fresh);
            const real ds[3] = {d_fresh * AT(kept, 5, 3) * reset * (1 - reset),
                                dh * (AT(kept, 5, 4) - fresh) * keep * (1 - keep), d_fresh * reset};
            UNROLL for (int gate = 0; gate < 3; gate++) {
                PUT(d_projected, 3, gate, gate == 2 ? d_fresh : ds[gate]);
                PUT(d_state, 3, gate, ds[gate]);
                local float *to = operand[row] + gate * HIDDEN + i;
                WRITE(LANE_INDEX < HIDDEN - i ? ds[gate] : READ(to), to);
            }
            store(dh * keep, d_start + (first + row) * HIDDEN + i, HIDDEN - i);
        </%self:each_unit>
        ${multiply()}
    }
    <%self:each_unit>
        store(OF_SEQUENCE(d_start) + sum_slices(products[0][row] + i),
              d_start + (first + row) * HIDDEN + i, HIDDEN - i);
    </%self:each_unit>
}
% endif
