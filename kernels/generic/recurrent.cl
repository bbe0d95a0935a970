<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
<%namespace name="cells" file="/include/cells.cl"/>
## A whole recurrence in one launch. Sequences do not depend on each other, so a work-group takes
## ROWS of them through every step. The input's projections are made beforehand, for all steps.
##
## Each step alternates a GEMM, `products` = `operand`·w, with the cell's formulas or derivatives.
## w is [DEPTH][COLUMNS]: W_hhᵀ forward, and W_hh backward. A `token` is a (sequence, step) pair,
## and tensors hold a few HIDDEN-wide blocks for each.
${real.declare(lanes, aligned=not cpu)}
${teams.declare()}
#define HIDDEN ${hidden}
#define ROWS ${rows}
#define GATES ${gates}
#define SAVED ${saved_blocks}
#define DEPTH ${gates * hidden if backward else hidden}
#define COLUMNS ${hidden if backward else gates * hidden}
#define VECTORS DIVIDE_UP(COLUMNS, LANES)
#define SPLITS ${splits}  // split-K: a GPU cuts each sum into these, to occupy all its work-items
#define SLACK ${16 if cpu else 0}  // a CPU's last vector runs past the end of a row

% if cpu:
${registers.declare()}
#define READ(from) vload16(0, from)
#define WRITE(v, to) vstore16(v, 0, to)
#define WEIGHTS(k, vector) \
    load(w + k * COLUMNS + vector * LANES, COLUMNS % LANES ? COLUMNS - vector * LANES : LANES)
% else:
#define READ(from) (*(local real *)(from))
#define WRITE(v, to) *(local real *)(to) = (v)
% endif
#define AT(x, blocks, block) load(x + (token * blocks + block) * HIDDEN + i, HIDDEN - i)
#define PUT(x, blocks, block, v) store(v, x + (token * blocks + block) * HIDDEN + i, HIDDEN - i)
#define OF_SEQUENCE(x) (x ? load(x + (first + row) * HIDDEN + i, HIDDEN - i) : (real)0)
#define TO_SEQUENCE(x, v) store(v, x + (first + row) * HIDDEN + i, HIDDEN - i)

INLINE real sum_splits(local float *products) {
    real total = 0;
    UNROLL for (int split = 0; split < SPLITS; split++)
        total += READ(products + split * ROWS * (COLUMNS + SLACK));
    return total;
}

<%def name="enter()">
    local float operand[ROWS][DEPTH + 3 * SLACK] __attribute__((aligned(64)));
    local float products[SPLITS][ROWS][COLUMNS + SLACK] __attribute__((aligned(64)));
    const int first = get_group_id(0) * ROWS;
    const int height = min(ROWS, sequences - first);
</%def>

## Runs the body for each vector, at `i`, of each of the group's sequences. The same work-item
## always gets the same ones.
<%def name="each_unit()">
    SPREAD(unit, height * DIVIDE_UP(HIDDEN, LANES)) {
        const int row = unit / DIVIDE_UP(HIDDEN, LANES);
        const int i = unit % DIVIDE_UP(HIDDEN, LANES) * LANES;
        ${caller.body()}
    }
</%def>

<%def name="multiply()">
% if cpu:
    <%registers:multiply rows="height" vectors="VECTORS" depth="DEPTH" tile_rows="${min(rows, 4)}"
                         a="operand[min((int)row, height - 1)][k]" b="WEIGHTS(k, vector)">
        WRITE(sum, products[0][row] + vector * LANES);
    </%registers:multiply>
% else:
    SYNC;
    SPREAD(task, SPLITS * VECTORS) {
        const int split = task / VECTORS;
        const int column = task % VECTORS * LANES;
        const int split_depth = DIVIDE_UP(DEPTH, SPLITS);
        real totals[ROWS] = {0};
        #pragma unroll 8
        for (int k = split * split_depth; k < min(DEPTH, (split + 1) * split_depth); k++) {
            const real weights = load(w + k * COLUMNS + column, LANES);
            UNROLL for (int row = 0; row < ROWS; row++)
                totals[row] += operand[min(row, height - 1)][k] * weights;
        }
        UNROLL for (int row = 0; row < ROWS; row++)
            WRITE(totals[row], products[split][row] + column);
    }
    SYNC;
% endif
</%def>

## A step_stride below zero runs the sequence backwards; `origin` is then its last token.
<%def name="layout()">
    int sequences, int steps, int origin, int sequence_stride, int step_stride
</%def>

% if not backward:
// `saved` gets what the cell keeps for the backward pass, and then the previous h. It, start and
// bias may be null. `memory` is an LSTM's cell state, which goes from the first to the last.
kernel void ${name}(global float *y, global float *saved, global float *memory,
                    global const float *projected, global const float *start,
                    global const float *w, global const float *bias, ${layout()}) {
    ${enter()}
    <%self:each_unit>WRITE(OF_SEQUENCE(start), operand[row] + i);</%self:each_unit>
    for (int step = 0; step < steps; step++) {
        ${multiply()}
        <%self:each_unit>
            const int token = origin + (first + row) * sequence_stride + step * step_stride;
            real p[GATES];
            real s[GATES];
            UNROLL for (int gate = 0; gate < GATES; gate++) {
                p[gate] = AT(projected, GATES, gate);
                s[gate] = sum_splits(products[0][row] + gate * HIDDEN + i)
                        + (bias ? load(bias + gate * HIDDEN + i, HIDDEN - i) : 0);
            }
            const real previous = READ(operand[row] + i);
        % if cell == "lstm":
            real c = OF_SEQUENCE(memory);
        % endif
            ${cells.step(cell)}
        % if cell == "lstm":
            TO_SEQUENCE(memory, c);
        % endif
            WRITE(h, operand[row] + i);
            PUT(y, 1, 0, h);
            if (saved) {
                UNROLL for (int n = 0; n < SAVED - 1; n++) PUT(saved, SAVED, n, kept[n]);
                PUT(saved, SAVED, SAVED - 1, previous);
            }
        </%self:each_unit>
    }
}
% else:
// Gives the gradients of both projections; d_state is null where they are equal. d_start gathers
// that of h on the way, and ends as that of the first state. d_memory goes from that of the last
// cell state to that of the first.
kernel void ${name}(global float *d_projected, global float *d_state, global float *d_start,
                    global float *d_memory, global const float *g, global const float *saved,
                    global const float *w, ${layout()}) {
    ${enter()}
    for (int step = steps - 1; step >= 0; step--) {
        <%self:each_unit>
            const int token = origin + (first + row) * sequence_stride + step * step_stride;
            const real from_later = step == steps - 1
                ? (real)0 : OF_SEQUENCE(d_start) + sum_splits(products[0][row] + i);
            const real dh = AT(g, 1, 0) + from_later;
            real kept[SAVED];
            UNROLL for (int n = 0; n < SAVED; n++) kept[n] = AT(saved, SAVED, n);
        % if cell == "lstm":
            real dc = OF_SEQUENCE(d_memory);
        % endif
            ${cells.derivative(cell)}
        % if cell == "lstm":
            TO_SEQUENCE(d_memory, dc);
        % endif
            UNROLL for (int gate = 0; gate < GATES; gate++) {
                PUT(d_projected, GATES, gate, dp[gate]);
                if (d_state) PUT(d_state, GATES, gate, ds[gate]);
                local float *to = operand[row] + gate * HIDDEN + i;
                WRITE(LANE_INDEX < HIDDEN - i ? ds[gate] : READ(to), to);
            }
            TO_SEQUENCE(d_start, d_previous);
        </%self:each_unit>
        ${multiply()}
    }
    <%self:each_unit>
        TO_SEQUENCE(d_start, OF_SEQUENCE(d_start) + sum_splits(products[0][row] + i));
    </%self:each_unit>
}
% endif
