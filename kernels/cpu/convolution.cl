<%namespace name="real" file="/include/real.cl"/>
<%namespace name="convolution" file="/include/convolution.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## The 1-D convolution on a CPU. Lanes run along time. Each sample's time axis is cut into
## `per_sample` vectors, numbered on through the batch.
${real.declare(16)}
${registers.declare()}
#define VECTORS 4
#define ROWS ${rows}
#define DEPTH ${panel_depth}

// Lane i gets row[first + i], or zero where that is outside the row.
INLINE real load_padded(global const float *row, int first, int length) {
    if (first >= 0) return load(row + first, length - first);
    if (first <= -LANES) return 0;
    const real padded[2] = {0, load(row, length)};
    return vload16(0, (const float *)padded + LANES + first);
}

// Likewise row[(first + i * step) * time_stride].
INLINE real load_window(global const float *row, int first, int step, int time_stride, int length) {
    if (step == 1 && time_stride == 1) return load_padded(row, first, length);
    if (step == 2 && time_stride == 1)
        return (real)(load_padded(row, first, length).even,
                      load_padded(row, first + LANES, length).even);
    float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const uint at = first + lane * step;
        lanes[lane] = at < length ? row[at * time_stride] : 0.0f;
    }
    return vload16(0, lanes);
}

% if name == "conv1d":
// One work-item makes ROWS outputs for `panels` panels of VECTORS vectors, packing DEPTH terms of
// the windows at a time.
kernel void conv1d(int panels, ${convolution.parameters()}) {
    ${convolution.enter_group()}
    const int per_sample = DIVIDE_UP(length, LANES);
    const int count = samples * per_sample;
    const int first_row = get_group_id(1) * ROWS;
    const int height = min(ROWS, outputs - first_row);
    const int begin = get_group_id(0) * panels * VECTORS;
    const int end = min(begin + panels * VECTORS, count);
    real panel[DEPTH][VECTORS];
    real totals[ROWS][VECTORS];
    int places[DEPTH];  // of each term in a row of w
    w += first_row * w_output_stride;

    for (int first = begin; first < end; first += VECTORS) {
        int sample[VECTORS];
        int time[VECTORS];
        for (int v = 0; v < VECTORS; v++) {
            const int number = min(first + v, end - 1);
            sample[v] = number / per_sample;
            time[v] = number % per_sample * LANES;
        }
        int input = 0;
        int tap = 0;
        for (int start = 0; start == 0 || start < terms; start += DEPTH) {
            const int depth = min(DEPTH, terms - start);
            for (int k = 0; k < depth; k++) {
                places[k] = input * w_input_stride + tap * w_tap_stride;
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    global const float *row =
                        x + sample[v] * x_sample_stride + input * x_channel_stride;
                    panel[k][v] = load_window(row, time[v] * stride + tap * dilation - padding,
                                              stride, x_time_stride, x_length);
                    FETCH_AHEAD(row + 4 * x_channel_stride + time[v] * stride);
                }
                if (++tap == taps) {
                    tap = 0;
                    input++;
                }
            }
            <%registers:multiply rows="height" vectors="VECTORS" depth="depth"
                                 a="(w + min((int)row, height - 1) * w_output_stride)[places[k]]"
                                 b="panel[k][vector]" tile_rows="${min(rows, 6)}">
                totals[row][vector] = start ? totals[row][vector] + sum : sum;
            </%registers:multiply>
        }
        for (int r = 0; r < height; r++)
            for (int v = 0; v < min(VECTORS, end - first); v++) {
                ${convolution.finish("totals[r][v]", "first_row + r")}
                global float *to =
                    y + sample[v] * y_sample_stride + (first_row + r) * y_channel_stride;
                store_strided(a, to + time[v] * y_time_stride, y_time_stride, length - time[v]);
            }
    }
}
% else:
// One work-item takes ROWS outputs over its split of the batch, DEPTH vectors at a time. Both
// operands are vectors, so each sum is folded across its lanes. One more term, of ones, gives the
// bias's gradient.
kernel void conv1d_weight_gradient(${convolution.parameters()}) {
    ${convolution.enter_group()}
    const int per_sample = DIVIDE_UP(length, LANES);
    const int count = samples * per_sample;
    const int per_split = DIVIDE_UP(count, splits);
    const int first_row = get_group_id(0) * ROWS;
    const int height = min(ROWS, outputs - first_row);
    const int begin = get_group_id(1) * per_split;
    const int end = min(begin + per_split, count);
    real gradients[ROWS][DEPTH];
    real panel[DEPTH][VECTORS];
    int sample[DEPTH];
    int time[DEPTH];

    for (int first = begin; first == begin || first < end; first += DEPTH) {
        const int depth = min(DEPTH, end - first);
        for (int k = 0; k < depth; k++) {
            sample[k] = (first + k) / per_sample;
            time[k] = (first + k) % per_sample * LANES;
        }
        for (int r = 0; r < height; r++)
            for (int k = 0; k < depth; k++) {
                global const float *row =
                    y + sample[k] * y_sample_stride + (first_row + r) * y_channel_stride;
                gradients[r][k] = load_window(row, time[k], 1, y_time_stride, length);
            }
        for (int start = 0; start <= terms; start += VECTORS) {
            for (int v = 0; v < VECTORS; v++) {
                const int input = (start + v) / taps;
                const int shift = (start + v) % taps * dilation - padding;
                for (int k = 0; k < depth; k++) {
                    global const float *row =
                        x + sample[k] * x_sample_stride + input * x_channel_stride;
                    const int at = time[k] * stride + shift;
                    const real window =
                        input < inputs ? load_window(row, at, stride, x_time_stride, x_length) : 1;
                    panel[k][v] = LANE_INDEX < length - time[k] ? window : 0.0f;
                }
            }
            <%registers:multiply rows="height" vectors="VECTORS" depth="depth"
                                 a="gradients[min((int)row, height - 1)][k]"
                                 b="panel[k][vector]" tile_rows="${min(rows, 6)}">
                if (row < height && start + vector <= terms) {
                    const int output = first_row + row;
                    const int term = start + vector;
                    global float *to = term < terms ? w + output * terms + term : bias + output;
                    *to = (first == begin ? 0.0f : *to) + lane_sum(sum);
                }
            </%registers:multiply>
        }
    }
}
% endif
