<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="convolution" file="/include/convolution.cl"/>
<%namespace name="tiles" file="/include/tiles.cl"/>
<%namespace name="tiled" file="/include/tiled_gemm.cl"/>
## The 1-D convolution on a GPU. A `column` is a pair (sample, t). With a tile it multiplies as
## gemm.cl does, and gathers the windows as it reads them. Without one, groups have too few channels
## to fill it, and each sum is a plain loop.
<% merging.allow("pair") %>
<% merging.defines(macros="TAPS SAMPLE TIME INPUT TAP X_TIME IS_INSIDE X_PLACE X_OR_ZERO") %>
<% merging.defines(macros="Y_PLACE W_PLACE", functions="read_if") %>
${real.declare(1)}
${teams.declare()}
#define TAPS ${known_taps}  // dividing by a constant is far quicker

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
#define W_PLACE(output, term) ((output) * w_output_stride + (term) * w_tap_stride \
                               + INPUT(term) * (w_input_stride - TAPS * w_tap_stride))

// The place is worked out in any case, which leaves no branch between a slice's reads.
INLINE float read_if(bool valid, global const float *from, float otherwise) {
    return valid ? *from : otherwise;
}

## Sets `four` to an expression of `index`, which goes up from `first` by `step`.
<%def name="gather(index, first, step=1)">
    float gathered[4];
    UNROLL for (int lane = 0; lane < 4; lane++) {
        const int ${index} = ${first} + lane * ${step};
        gathered[lane] = ${caller.body()};
    }
    four = vload4(0, gathered);
</%def>

## Runs the body on each `sum`, for `output` and `other`, the index along the tile's second axis.
## That is `first` for the first of a vector, an expression of `column`, and goes up by `step`.
<%def name="each_sum(first, step=1)">
    <% statements = capture(caller.body) %>
    <%tiles:each_vector share="${tiles.attr.Share.of(tile)}">
        const int output = first_row + row;
    % for lane in range(4):
        {
            const int other = ${first} + ${lane * step};
            const float sum = sums[m][n].s${lane};
            ${statements}
        }
    % endfor
    </%tiles:each_vector>
</%def>

% if name == "conv1d":
kernel void conv1d(${convolution.parameters()}) {
    ${convolution.enter_group()}
    const int columns = samples * length;
    % if tile:
    const int first_column = get_group_id(0) * ${tile.columns};
    const int first_row = get_group_id(1) * ${tile.rows};
    // A vector takes a column from each quarter of the tile, so neighbours touch adjacent times.
    <% quarter = tile.columns // 4 %>
    <%tiled:multiply terms="terms" a_transposed="${False}" b_transposed="${True}"
                     args="operand, transposed">
    % if operand == "a":
        <%self:gather index="term" first="k">
            read_if(term < terms, w + W_PLACE(min(first_row + row, outputs - 1), term), 0)
        </%self:gather>
    % else:
        <%self:gather index="column" first="first_column + row / 4" step="${quarter}">
            read_if((column < columns) & (k < terms) & IS_INSIDE(column, k),
                    x + X_PLACE(column, k), 0)
        </%self:gather>
    % endif
    </%tiled:multiply>
    <%self:each_sum first="first_column + column / 4" step="${quarter}">
        ${convolution.finish("sum", "min(output, outputs - 1)")}
        const int is_stored = output < outputs && other < columns;
        ${merging.finish("y", "a", "Y_PLACE(output, other)", "is_stored")};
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
    ${merging.finish("y", "a", "Y_PLACE(output, column)", "1")};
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
    const int across = DIVIDE_UP(terms + 1, ${tile.columns});
    const int first_term = get_group_id(0) % across * ${tile.columns};
    const int first_row = get_group_id(0) / across * ${tile.rows};
    <%tiled:multiply terms="end - begin" a_transposed="${False}" b_transposed="${False}"
                     args="operand, transposed">
    % if operand == "a":
        <%self:gather index="column" first="begin + k">
            read_if(column < end, y + Y_PLACE(min(first_row + row, outputs - 1), column), 0)
        </%self:gather>
    % else:
        const int term = first_term + row;
        <%self:gather index="column" first="begin + k">
            read_if((column < end) & (term < terms) & IS_INSIDE(column, term),
                    x + X_PLACE(column, term), term == terms)
        </%self:gather>
    % endif
    </%tiled:multiply>
    <%self:each_sum first="first_term + column">
        if (output < outputs && other < terms) w[output * terms + other] = sum;
        if (output < outputs && other == terms) bias[output] = sum;
    </%self:each_sum>
    % else:
    ${merging.local_array("float", "scratch", group)}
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
