<%namespace name="real" file="/include/real.cl"/>
<%namespace name="gemm" file="/include/gemm.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## GEMM on NVIDIA's TF32 tensor cores: out = a·bᵀ for aligned operands. Four warps make a
## TILE x TILE block of outputs, a quarter each. Slices of DEPTH terms pass through a ring of stages
## in local memory: a software pipeline, whose copies run ahead of the arithmetic.
<%
    def half_of(operand, transposed, which):  # a warp's rows of an operand, for warp.multiply
        stride = (tile if transposed else slice_depth) + 4
        start = f"{which} * TILE / 2" + ("" if transposed else f" * {stride}")
        return f"{operand}_ring[slice % STAGES] + {start}", stride, transposed
%>
<% merging.allow("pair") %>
<% merging.defines(macros="TILE DEPTH STAGES") %>
${real.declare(2, aligned=whole_vectors)}
${warp.declare()}
${epilogue.declare(2)}
#define TILE ${tile}
#define DEPTH ${slice_depth}
#define STAGES ${stages}

## Starts to copy slice number `ahead` of an operand, from row `first` on and below row `limit`.
<%def name="start_copy(operand, transposed, first, limit)">
    <% across = "TILE" if transposed else "DEPTH" %>
    UNROLL for (int turn = 0; turn < TILE * DEPTH / ${4 * group}; turn++) {
        const int at = (turn * ${group} + get_local_id(0)) * 4;
        const int line = at / ${across};
        const int place = at % ${across};
        const int row = ${first} + ${"place" if transposed else "line"};
        const int k = ahead * DEPTH + ${"line" if transposed else "place"};
        const bool valid = row < ${limit} && k < depth;
    % if transposed:
        const int from = k * ${operand}_depth_stride + row;
    % else:
        const int from = row * ${operand}_row_stride + k;
    % endif
        copy_4(${operand}_ring[ahead % STAGES] + line * (${across} + 4) + place,
                      ${operand} + (valid ? from : 0), valid);
    }
</%def>

kernel void gemm(global const float *a, global const float *b,
                 ${gemm.parameters()}, ${epilogue.parameters()}) {
    ${merging.local_array("float", "a_ring", "STAGES", "TILE * (DEPTH + 4)", align=16)}
    ${merging.local_array("float", "b_ring", "STAGES", "TILE * (DEPTH + 4)", align=16)}
    ${gemm.enter_split()}
    const int column_tiles = DIVIDE_UP(columns, TILE);
    const int slices = DIVIDE_UP(depth, DEPTH);
    const int first_column = get_group_id(0) % column_tiles * TILE;
    const int first_row = get_group_id(0) / column_tiles * TILE;
    float4 sums[TILE / 32][TILE / 16] = {0};

    for (int slice = 1 - STAGES; slice < slices; slice++) {
        AWAIT_COPIES(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        const int ahead = slice + STAGES - 1;
        if (ahead < slices) {
            ${start_copy("a", a_transposed, "first_row", "rows")}
            ${start_copy("b", b_transposed, "first_column", "columns")}
        }
        COMMIT_COPIES;
        if (slice >= 0)
            ${warp.multiply("sums", tile // 32, tile // 16, "DEPTH",
                            half_of("a", a_transposed, "WARP / 2"),
                            half_of("b", b_transposed, "WARP % 2"))}
    }
    const int top = first_row + WARP / 2 * TILE / 2;
    const int side = first_column + WARP % 2 * TILE / 2;
    <%warp:each_pair sums="sums" high="${tile // 32}" wide="${tile // 16}">
        ${epilogue.fetch("top + row", "side + column")}
        ${epilogue.apply("pair")}
    </%warp:each_pair>
    <%warp:each_pair sums="sums" high="${tile // 32}" wide="${tile // 16}">
        ${epilogue.put("pair", "top + row", "side + column")}
    </%warp:each_pair>
}
