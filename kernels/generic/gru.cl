<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## A whole GRU recurrence in one launch. Sequences do not depend on each other, so a work-group
## takes ROWS of them through every step. With i = x·W_ihᵀ + b_ih, made beforehand for all steps,
## and s = h·W_hhᵀ + b_hh:
##
##     reset = sigmoid(i[0] + s[0])        candidate = tanh(i[2] + reset s[2])
##     update = sigmoid(i[1] + s[1])       h = candidate + update (h - candidate)
##
## Each step alternates a GEMM, `products` = `operand`·w, with these formulas or their derivatives.
## w is [DEPTH][COLUMNS]: W_hhᵀ forward, and W_hh backward. A `token` is a (sequence, step) pair,
## and tensors hold a few HIDDEN-wide blocks for each.
${real.declare(lanes, aligned=not cpu)}
${teams.declare()}
#define HIDDEN ${hidden}
#define ROWS ${rows}
#define DEPTH ${3 * hidden if backward else hidden}
#define COLUMNS ${hidden if backward else 3 * hidden}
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
// `saved` gets five blocks for the backward pass: reset, update, candidate, s[2] and the previous
// h. It, start and bias may be null.
kernel void gru(global float *y, global float *saved, global const float *projected,
                global const float *start, global const float *w, global const float *bias,
                ${layout()}) {
    ${enter()}
    <%self:each_unit>WRITE(OF_SEQUENCE(start), operand[row] + i);</%self:each_unit>
    for (int step = 0; step < steps; step++) {
        ${multiply()}
        <%self:each_unit>
            const int token = origin + (first + row) * sequence_stride + step * step_stride;
            real s[3];
            UNROLL for (int gate = 0; gate < 3; gate++)
                s[gate] = sum_splits(products[0][row] + gate * HIDDEN + i)
                        + (bias ? load(bias + gate * HIDDEN + i, HIDDEN - i) : 0);
            const real reset = sigmoid(AT(projected, 3, 0) + s[0]);
            const real update = sigmoid(AT(projected, 3, 1) + s[1]);
            const real candidate = fast_tanh(AT(projected, 3, 2) + reset * s[2]);
            const real previous = READ(operand[row] + i);
            const real h = candidate + update * (previous - candidate);
            WRITE(h, operand[row] + i);
            PUT(y, 1, 0, h);
            if (saved) {
                PUT(saved, 5, 0, reset);
                PUT(saved, 5, 1, update);
                PUT(saved, 5, 2, candidate);
                PUT(saved, 5, 3, s[2]);
                PUT(saved, 5, 4, previous);
            }
        </%self:each_unit>
    }
}
% else:
// Gives the gradients of i and s. d_start gathers that of h on the way, and ends as that of the
// first state.
kernel void gru_backward(global float *d_projected, global float *d_state, global float *d_start,
                         global const float *g, global const float *saved, global const float *w,
                         ${layout()}) {
    ${enter()}
    for (int step = steps - 1; step >= 0; step--) {
        <%self:each_unit>
            const int token = origin + (first + row) * sequence_stride + step * step_stride;
            const real from_later = step == steps - 1
                ? (real)0 : OF_SEQUENCE(d_start) + sum_splits(products[0][row] + i);
            const real dh = AT(g, 1, 0) + from_later;
            const real reset = AT(saved, 5, 0);
            const real update = AT(saved, 5, 1);
            const real candidate = AT(saved, 5, 2);
            const real d_candidate = dh * (1 - update) * (1 - candidate * candidate);
            const real ds[3] = {d_candidate * AT(saved, 5, 3) * reset * (1 - reset),
                                dh * (AT(saved, 5, 4) - candidate) * update * (1 - update),
                                d_candidate * reset};
            UNROLL for (int gate = 0; gate < 3; gate++) {
                PUT(d_projected, 3, gate, gate == 2 ? d_candidate : ds[gate]);
                PUT(d_state, 3, gate, ds[gate]);
                local float *to = operand[row] + gate * HIDDEN + i;
                WRITE(LANE_INDEX < HIDDEN - i ? ds[gate] : READ(to), to);
            }
            store(dh * update, d_start + (first + row) * HIDDEN + i, HIDDEN - i);
        </%self:each_unit>
        ${multiply()}
    }
    <%self:each_unit>
        store(OF_SEQUENCE(d_start) + sum_splits(products[0][row] + i),
              d_start + (first + row) * HIDDEN + i, HIDDEN - i);
    </%self:each_unit>
}
% endif
