<%namespace name="real" file="/include/real.cl"/>
<%namespace name="convolution" file="/include/convolution.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
<%namespace name="windows" file="/cpu/windows.cl"/>
## The 1-D convolution on a CPU. Lanes run along time. Each sample's time axis is cut into
## `per_sample` vectors, numbered on through the batch.
${real.declare(16)}
${registers.declare()}
${windows.declare()}
#define VECTORS ${2 if name == "conv1d_weight_gradient" and rows == 32 else 4}
#define ROWS ${rows}
#define DEPTH ${panel_depth}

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
    real panel[VECTORS][DEPTH + 1];
    real totals[ROWS][VECTORS];
    int places[DEPTH];  // of each term in a row of w
    w += first_row * w_output_stride;

    for (int first = begin; first < end; first += VECTORS) {
        int sample[VECTORS];
        int time[VECTORS];
        int y_place[VECTORS];  // of the first output
        for (int v = 0; v < VECTORS; v++) {
            const int number = min(first + v, end - 1);
            sample[v] = number / per_sample;
            time[v] = number % per_sample * LANES;
            y_place[v] = sample[v] * y_sample_stride + first_row * y_channel_stride
                       + time[v] * y_time_stride;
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
                    panel[v][k] = load_window(row, time[v] * stride + tap * dilation - padding,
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
                                 b="panel[vector][k]" tile_rows="${min(rows, 6)}">
                totals[row][vector] = start ? totals[row][vector] + sum : sum;
                FETCH_AHEAD(y + y_place[vector] + row * y_channel_stride);
            </%registers:multiply>
        }
        for (int r = 0; r < height; r++)
            for (int v = 0; v < min(VECTORS, end - first); v++) {
                ${convolution.finish("totals[r][v]", "first_row + r")}
                const int at = y_place[v] + r * y_channel_stride;
                if (y_time_stride != 1 && length > 1)  // never where y is dense
                    store_strided(a, y + at, y_time_stride, length - time[v]);
                else ${merging.finish("y", "a", "at", "length - time[v]", "length")};
            }
    }
}
% elif rows > 1:
// One work-item takes ROWS outputs over its split of the batch. Here the outputs lie along the
// lanes: y's gradient is transposed, DEPTH vectors at a time, and meets six terms' windows in turn.
// One more term, of ones, gives the bias's gradient.
#define ACROSS (DIVIDE_UP(ROWS, VECTORS * LANES) * VECTORS)
#define TERMS 480  // whose sums are kept at once: whole vectors, and whole register tiles
kernel void conv1d_weight_gradient(${convolution.parameters()}) {
    ${enter_split()}
    const int vectors = DIVIDE_UP(height, STRIP(VECTORS) * LANES) * STRIP(VECTORS);
    real panel[ACROSS][DEPTH * LANES + 1];
    float windows[6][(DEPTH + 1) * LANES];
    real totals[TERMS][ACROSS];
    int x_place[DEPTH];
    int time[DEPTH];
    int packed[DEPTH + 1];  // the steps before each vector: a sample's last one is short

    for (int first_term = 0; first_term <= terms; first_term += TERMS) {
        const int kept = min(TERMS, terms + 1 - first_term);
        for (int first = begin; first == begin || first < end; first += DEPTH) {
            const int depth = clamp(end - first, 0, DEPTH);
            packed[0] = 0;
            for (int k = 0; k < depth; k++) {
                const int sample = (first + k) / per_sample;
                x_place[k] = sample * x_sample_stride;
                time[k] = (first + k) % per_sample * LANES;
                packed[k + 1] = packed[k] + min(LANES, length - time[k]);
                for (int v = 0; v < vectors; v++) {
                    real square[LANES];
                    for (int i = 0; i < LANES; i++) {
                        const int output = first_row + min(v * LANES + i, height - 1);
                        global const float *row =
                            y + sample * y_sample_stride + output * y_channel_stride;
                        square[i] = load_window(row, time[k], 1, y_time_stride, length);
                    }
                    transpose(square);
                    UNROLL for (int i = 0; i < LANES; i++) panel[v][packed[k] + i] = square[i];
                }
            }
            for (int tile_row = 0; tile_row < kept; tile_row += 6) {
                for (int r = 0; r < 6; r++) {
                    const int input = (first_term + tile_row + r) / taps;
                    const int shift = (first_term + tile_row + r) % taps * dilation - padding;
                    for (int k = 0; k < depth; k++) {
                        global const float *row = x + x_place[k] + input * x_channel_stride;
                        const int at = time[k] * stride + shift;
                        *(unaligned_real *)(windows[r] + packed[k]) = input < inputs
                            ? load_window(row, at, stride, x_time_stride, x_length) : 1;
                        FETCH_AHEAD(row + DIVIDE_UP(6, taps) * x_channel_stride + at);
                    }
                }
                for (int first_vector = 0; first_vector < vectors; first_vector += STRIP(VECTORS)) {
                    <%registers:tile vectors="VECTORS" depth="packed[depth]"
                                     a="windows[r][k]" b="panel[vector][k]">
                        totals[row][vector] = first == begin ? sum : totals[row][vector] + sum;
                    </%registers:tile>
                }
            }
        }
        for (int top = 0; top < height; top += LANES)
            for (int term = first_term; term < first_term + kept; term += LANES) {
                real square[LANES];
                UNROLL for (int i = 0; i < LANES; i++)
                    square[i] = totals[term - first_term + i][top / LANES];
                transpose(square);
                for (int i = 0; i < min(LANES, height - top); i++) {
                    const int output = first_row + top + i;
                    store(square[i], w + output * terms + term, terms - term);
                    if (terms - term < LANES) bias[output] = ((float *)&square[i])[terms - term];
                }
            }
    }
}
% else:
// For few outputs, a work-item takes one. Both operands are vectors along time, so each sum is
// folded across its lanes.
kernel void conv1d_weight_gradient(${convolution.parameters()}) {
    ${enter_split()}
    real gradients[DEPTH];
    int sample[DEPTH];
    int time[DEPTH];

    for (int first = begin; first == begin || first < end; first += DEPTH) {
        const int depth = min(DEPTH, end - first);
        for (int k = 0; k < depth; k++) {
            sample[k] = (first + k) / per_sample;
            time[k] = (first + k) % per_sample * LANES;
            global const float *row =
                y + sample[k] * y_sample_stride + first_row * y_channel_stride;
            gradients[k] = load_window(row, time[k], 1, y_time_stride, length);
        }
        for (int term = 0; term <= terms; term++) {
            const int input = term / taps;
            const int shift = term % taps * dilation - padding;
            real sum = 0;
            for (int k = 0; k < depth; k++) {
                global const float *row =
                    x + sample[k] * x_sample_stride + input * x_channel_stride;
                const int at = time[k] * stride + shift;
                const real window =
                    input < inputs ? load_window(row, at, stride, x_time_stride, x_length) : 1;
                sum += gradients[k] * (LANE_INDEX < length - time[k] ? window : 0.0f);
            }
            global float *to = term < terms ? w + first_row * terms + term : bias + first_row;
            *to = (first == begin ? 0.0f : *to) + lane_sum(sum);
        }
    }
}
% endif

## Declares a weight gradient's outputs, and its split: the vectors from `begin` to `end`.
<%def name="enter_split()">
    ${convolution.enter_group()}
    const int per_sample = DIVIDE_UP(length, LANES);
    const int count = samples * per_sample;
    const int per_split = DIVIDE_UP(count, splits);
    const int first_row = get_group_id(0) * ROWS;
    const int height = min(ROWS, outputs - first_row);
    const int begin = get_group_id(1) * per_split;
    const int end = min(begin + per_split, count);
</%def>
