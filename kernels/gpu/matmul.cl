<%namespace name="real" file="/include/real.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="warp" file="/include/warp.cl"/>
## out = a·bᵀ for any layout. Four warps make a TILE x TILE block of outputs, a quarter each. Slices of DEPTH terms
## pass through a ring of stages in local memory, and the copies run ahead of the arithmetic.
<%
    terms = 32 if ptx else 16
    stages = 2 if small_local or not ptx else 3 if tile == 64 else 4
    width = 4 if aligned else 1  # floats per copy
    strides = {transposed: (tile if transposed else terms) + 4 for transposed in (False, True)}

    def quarter(operand, transposed, which):  # a warp's half of an operand's rows, for warp.product
        start = f"{which} * TILE / 2" + ("" if transposed else f" * {strides[False]}")
        return f"{operand}_ring[slice % STAGES] + {start}", strides[transposed], transposed
%>
<% merging.allow("pair") %>
<% merging.defines(macros="TILE DEPTH STAGES") %>
${real.declare(2, aligned=whole_vectors)}
${warp.declare()}
${epilogue.declare(2)}
#define TILE ${tile}
#define DEPTH ${terms}
#define STAGES ${stages}

<%def name="start_copy(operand, transposed, first, limit, width)">
    <% across = "TILE" if transposed else "DEPTH" %>
    UNROLL for (int turn = 0; turn < TILE * DEPTH / ${width * group}; turn++) {
        const int at = (turn * ${group} + get_local_id(0)) * ${width}, line = at / ${across}, place = at % ${across};
        const int row = ${first} + ${"place" if transposed else "line"};
        const int k = ahead * DEPTH + ${"line" if transposed else "place"};
        const bool valid = row < ${limit} && k < depth;
        const int from = ${f"k * {operand}_depth_stride + row" if transposed else f"row * {operand}_row_stride + k"};
        copy_${width}(${operand}_ring[ahead % STAGES] + line * (${across} + 4) + place,
                      ${operand} + (valid ? from : 0), valid);
    }
</%def>

kernel void ${name}(global const float *a, global const float *b, ${epilogue.batch_parameters()},
                    ${epilogue.parameters()}) {
    ${merging.local_array("float", "a_ring", "STAGES", "TILE * (DEPTH + 4)", align=16)}
    ${merging.local_array("float", "b_ring", "STAGES", "TILE * (DEPTH + 4)", align=16)}
    ${epilogue.enter_batch()}
    const int column_tiles = DIVIDE_UP(columns, TILE), slices = DIVIDE_UP(depth, DEPTH);
    const int first_column = get_group_id(0) % column_tiles * TILE, first_row = get_group_id(0) / column_tiles * TILE;
    float4 sums[TILE / 32][TILE / 16] = {0};

    for (int slice = 1 - STAGES; slice < slices; slice++) {
        AWAIT_COPIES(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        const int ahead = slice + STAGES - 1;
        if (ahead < slices) {
            ${start_copy("a", a_transposed, "first_row", "rows", width)}
            ${start_copy("b", b_transposed, "first_column", "columns", width)}
        }
        COMMIT_COPIES;
        if (slice >= 0)
            ${warp.product("sums", tile // 32, tile // 16, "DEPTH",
                           quarter("a", a_transposed, "WARP / 2"), quarter("b", b_transposed, "WARP % 2"))}
    }
    const int top = first_row + WARP / 2 * TILE / 2, side = first_column + WARP % 2 * TILE / 2;
    <%warp:each_pair sums="sums" high="${tile // 32}" wide="${tile // 16}">
        ${epilogue.fetch("top + row", "side + column")}
        ${epilogue.apply("pair")}
    </%warp:each_pair>
    <%warp:each_pair sums="sums" high="${tile // 32}" wide="${tile // 16}">
        ${epilogue.put("pair", "top + row", "side + column")}
    </%warp:each_pair>
}
