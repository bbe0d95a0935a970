<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="convolution" file="/include/convolution.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## The 1-D convolution on a GPU. A `column` is a pair (sample, t). With a tile, four warps multiply
## as in gemm.cl, gathering the windows as they copy them to local memory. Without one, groups have
## too few channels to fill it, and each sum is a plain loop.
${real.declare(1)}
${teams.declare()}
${warp.declare()}
#define TILE ${tile}
#define DEPTH ${slice_depth}
#define STAGES 2
#define TAPS ${known_taps or "taps"}  // dividing by a constant is far quicker

#define SAMPLE(column) ((int)((uint)(column) / length))
#define TIME(column) ((int)((uint)(column) % length))
#define INPUT(term) ((int)((uint)(term) / TAPS))
#define TAP(term) ((int)((uint)(term) % TAPS))
#define X_TIME(column, term) (TIME(column) * stride + TAP(term) * dilation - padding)
#define IS_INSIDE(column, term) ((uint)X_TIME(column, term) < x_length)
#define X_PLACE(column, term) (SAMPLE(column) * x_sample_stride + INPUT(term) * x_channel_stride \
                               + X_TIME(column, term) * x_time_stride)
#define X_OR_ZERO(column, term) (IS_INSIDE(column, term) ? x[X_PLACE(column, term)] : 0.0f)
#define Y_PLACE(output, column) \
    (SAMPLE(column) * y_sample_stride + (output) * y_channel_stride + TIME(column) * y_time_stride)
#define W_PLACE(output, term) \
    ((output) * w_output_stride + INPUT(term) * w_input_stride + TAP(term) * w_tap_stride)

## Runs the body at each `to` of this work-item's share of a local tile, whose lines hold `across`
## floats.
<%def name="each_element(ring, across)">
    UNROLL for (int turn = 0; turn < TILE * DEPTH / ${group}; turn++) {
        const int place = get_local_id(0) % ${across};
        const int line = get_local_id(0) / ${across} + turn * (${group} / ${across});
        local float *to = ${ring}[ahead % STAGES] + line * (${across} + 4) + place;
        ${caller.body()}
    }
</%def>

## Fills `sums`. The body starts the copies of slice number `ahead`.
<%def name="multiply(slices, b_transposed)">
    <%
        row = slice_depth + 4
        a = f"a_ring[slice % STAGES] + WARP / 2 * TILE / 2 * {row}", row, False
        across, down = (1, tile + 4) if b_transposed else (row, row)
        b = f"b_ring[slice % STAGES] + WARP % 2 * TILE / 2 * {across}", down, b_transposed
    %>
    local float a_ring[STAGES][TILE * (DEPTH + 4)] __attribute__((aligned(16)));
    local float b_ring[STAGES][TILE * (DEPTH + 4)] __attribute__((aligned(16)));
    float4 sums[TILE / 32][TILE / 16] = {0};
    for (int slice = 1 - STAGES; slice < ${slices}; slice++) {
        AWAIT_COPIES(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        const int ahead = slice + STAGES - 1;
        if (ahead < ${slices}) {
            ${caller.body()}
        }
        COMMIT_COPIES;
        if (slice >= 0) ${warp.multiply("sums", tile // 32, tile // 16, "DEPTH", a, b)}
    }
</%def>

## Runs the body on each `sum`, for `output` and `other`, the index along the tile's second axis.
<%def name="each_sum(first_other)">
    <% statements = capture(caller.body) %>
    <%warp:each_pair sums="sums" high="${tile // 32}" wide="${tile // 16}">
        UNROLL for (int second = 0; second < 2; second++) {
            const int output = first_row + WARP / 2 * TILE / 2 + row;
            const int other = ${first_other} + WARP % 2 * TILE / 2 + column + second;
            const float sum = second ? pair.y : pair.x;
            if (output < outputs) {
                ${statements}
            }
        }
    </%warp:each_pair>
</%def>

% if name == "conv1d":
kernel void conv1d(${convolution.parameters()}) {
    ${convolution.enter_group()}
    const int columns = samples * length;
    % if tile:
    const int first_column = get_group_id(0) * TILE;
    const int first_row = get_group_id(1) * TILE;
    <%self:multiply slices="DIVIDE_UP(terms, DEPTH)" b_transposed="${True}">
        <%self:each_element ring="a_ring" across="DEPTH">
            const int output = first_row + line;
            const int term = ahead * DEPTH + place;
            const bool valid = output < outputs && term < terms;
            copy_1(to, w + (valid ? W_PLACE(output, term) : 0), valid);
        </%self:each_element>
        <%self:each_element ring="b_ring" across="TILE">
            const int column = first_column + place;
            const int term = ahead * DEPTH + line;
            const bool valid = (column < columns) & (term < terms) & IS_INSIDE(column, term);
            copy_1(to, x + (valid ? X_PLACE(column, term) : 0), valid);
        </%self:each_element>
    </%self:multiply>
    <%self:each_sum first_other="first_column">
        ${convolution.finish("sum", "output")}
        if (other < columns) y[Y_PLACE(output, other)] = a;
    </%self:each_sum>
    % else:
    const int column = get_global_id(0);
    const int output = get_group_id(1);
    if (column >= columns) return;
    float sum = 0;
    for (int first = 0; first < terms; first += TAPS)
        for (int term = first; term < first + TAPS; term++)
            sum += w[W_PLACE(output, term)] * X_OR_ZERO(column, term);
    ${convolution.finish("sum", "output")}
    y[Y_PLACE(output, column)] = a;
    % endif
}
% else:
// One more term, of ones, gives the bias's gradient.
kernel void conv1d_weight_gradient(${convolution.parameters()}) {
    ${convolution.enter_group()}
    const int columns = samples * length;
    const int per_split = DIVIDE_UP(columns, splits);
    const int begin = get_group_id(1) * per_split;
    const int end = min(begin + per_split, columns);
    % if tile:
    const int across = DIVIDE_UP(terms + 1, TILE);
    const int first_term = get_group_id(0) % across * TILE;
    const int first_row = get_group_id(0) / across * TILE;
    <%self:multiply slices="DIVIDE_UP(end - begin, DEPTH)" b_transposed="${False}">
        <%self:each_element ring="a_ring" across="DEPTH">
            const int output = first_row + line;
            const int column = begin + ahead * DEPTH + place;
            const bool valid = output < outputs && column < end;
            copy_1(to, y + (valid ? Y_PLACE(output, column) : 0), valid);
        </%self:each_element>
        <%self:each_element ring="b_ring" across="DEPTH">
            const int term = first_term + line;
            const int column = begin + ahead * DEPTH + place;
            const bool valid = (column < end) & (term < terms) & IS_INSIDE(column, term);
            if (term == terms) *to = 1;
            else copy_1(to, x + (valid ? X_PLACE(column, term) : 0), valid);
        </%self:each_element>
    </%self:multiply>
    <%self:each_sum first_other="first_term">
        if (other < terms) w[output * terms + other] = sum;
        if (other == terms) bias[output] = sum;
    </%self:each_sum>
    % else:
    local float scratch[${group}];
    const int term = get_group_id(0) % (terms + 1);
    const int output = get_group_id(0) / (terms + 1);
    float sum = 0;
    #pragma unroll 4
    for (int column = begin + get_local_id(0); column < end; column += ${group})
        sum += y[Y_PLACE(output, column)] * (term == terms ? 1 : X_OR_ZERO(column, term));
    sum = team_sum(sum, ${group}, scratch);
    if (get_local_id(0) == 0) *(term < terms ? w + output * terms + term : bias + output) = sum;
    % endif
}
% endif
