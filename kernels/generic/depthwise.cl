<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="windows" file="/cpu/windows.cl"/>
## The depthwise convolution: each plane of x [samples][channels][x_rows][x_columns] has its
## channel's filter of DOWN by ACROSS taps. Tap (i, j) of y's element (row, column) meets x at
## (X_ROW(i), X_COLUMN(j)), and x is zero beyond its edges. With the offsets negated, `depthwise`
## gives x's gradient too. A `piece` is a vector in a row of y.
${real.declare(lanes)}
${teams.declare()}
% if cpu:
${windows.declare()}
% else:
#define load_window(row, first, step, stride, length) \
    ((uint)(first) < (length) ? (row)[first] : 0.0f)
% endif
#define DOWN ${down}
#define ACROSS ${across}
#define TAPS (DOWN * ACROSS)

<%def name="parameters()">\
int samples, int channels, int rows, int columns, int x_rows, int x_columns,
        int top, int left, int row_step, int column_step, int per_group\
</%def>

## Runs the body on the work-group's pieces among `count`, with their `row`, `column` and `image`.
<%def name="each_piece(count)">
    const uint vectors = DIVIDE_UP(columns, LANES);
    const int begin = get_group_id(0) * per_group;
    SPREAD(piece, min(per_group, (int)(${count} * rows * vectors) - begin)) {
        const uint line = (uint)(begin + piece) / vectors;
        const int column = (begin + piece - line * vectors) * LANES;
        const int image = line / rows;
        const int row = line - image * rows;
        ${caller.body()}
    }
</%def>

#define X_ROW(i) (row * ${strides[0]} + top + (i) * row_step)
#define X_COLUMN(j) (column * ${strides[1]} + left + (j) * column_step)
#define WINDOW(plane, i, j) \
    load_window(x + ((plane) * x_rows + X_ROW(i)) * x_columns, X_COLUMN(j), ${strides[1]}, 1, \
                (uint)X_ROW(i) < x_rows ? x_columns : 0)

% if name == "depthwise":
kernel void depthwise(global float *y, global const float *x, global const float *w,
                      global const float *bias, ${parameters()}) {
    <%self:each_piece count="samples * channels">
        const int channel = (uint)image % channels;
        real sum = 0;
        for (int i = 0; i < DOWN; i++) {
            real part = 0;
            #pragma unroll 8
            for (int j = 0; j < ACROSS; j++)
                part += w[channel * TAPS + i * ACROSS + j] * WINDOW(image, i, j);
            sum += part;
        }
        store(sum + (bias ? bias[channel] : 0.0f), y + line * columns + column, columns - column);
    </%self:each_piece>
}
% else:
// From y's gradient, partial sums: dw [splits][channels][TAPS] and db [splits][channels]. The
// grid's axes are the split, the chunk of taps and the channel.
#define CHUNK ${chunk}
kernel void depthwise_weight_gradient(global float *dw, global float *db, global const float *x,
                                      global const float *g, ${parameters()}) {
    local float scratch[${group}];
    const int first = ${"get_group_id(1) * CHUNK" if chunk < down * across else 0};
    const int channel = get_group_id(2);
    real sums[CHUNK + 1];  // the last is the bias's
    UNROLL for (int k = 0; k <= CHUNK; k++) sums[k] = 0;
    <%self:each_piece count="samples">
        const int plane = image * channels + channel;
        const real incoming = load(g + (plane * rows + row) * columns + column, columns - column);
        UNROLL for (int k = 0; k < CHUNK; k++) {
            const int tap = min(first + k, TAPS - 1);
            const real window = WINDOW(plane, tap / ACROSS, tap % ACROSS);
            sums[k] += incoming * (LANE_INDEX < columns - column ? window : 0.0f);
        }
        sums[CHUNK] += incoming;
    </%self:each_piece>
    const int own = get_group_id(0) * channels + channel;
    UNROLL for (int k = 0; k <= CHUNK; k++) {
        const float sum = team_sum(lane_sum(sums[k]), ${group}, scratch);
        if (get_local_id(0) == 0 && k < CHUNK && first + k < TAPS) dw[own * TAPS + first + k] = sum;
        if (get_local_id(0) == 0 && k == CHUNK && first == 0) db[own] = sum;
    }
}
% endif
