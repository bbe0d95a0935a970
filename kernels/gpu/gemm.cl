<%namespace name="real" file="/include/real.cl"/>
<%namespace name="gemm" file="/include/gemm.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="tiles" file="/include/tiles.cl"/>
<%namespace name="tiled" file="/include/tiled_gemm.cl"/>
## GEMM on any GPU: out = a·bᵀ for any layout. A work-group makes one tile of outputs.
<% share = tiles.attr.Share.of(tile) %>
<% merging.allow("pair") %>
<% merging.defines(functions="read_four") %>
${real.declare(4, aligned=whole_vectors)}
${epilogue.declare(4)}

// The floats from `start` to before `end` of four, and zeros for the rest. Unlike `load` it has no
// branches, so a slice's reads overlap.
INLINE float4 read_four(global const float *from, int start, int end) {
% if aligned:
    return end > 0 ? *(global const float4 *)from : 0.0f;
% else:
    float4 four;
    % for lane in range(4):
    four.s${lane} = start <= ${lane} && ${lane} < end ? from[${lane}] : 0.0f;
    % endfor
    return four;
% endif
}

kernel void gemm(global const float *restrict a, global const float *restrict b,
                 ${gemm.parameters()}, ${epilogue.parameters()}) {
    ${gemm.enter_split()}
    const int column_tiles = DIVIDE_UP(columns, ${tile.columns});
    const int first_column = (int)get_group_id(0) % column_tiles * ${tile.columns};
    const int first_row = (int)get_group_id(0) / column_tiles * ${tile.rows};

    ## The terms that do not fill a four come first, so that the loop reads whole fours or none.
    <%tiled:multiply terms="depth" a_transposed="${a_transposed}" b_transposed="${b_transposed}"
                     first_term="${0 if aligned else '-(-depth & 3)'}" args="operand, transposed">
        <% first, limit = {"a": ("first_row", "rows"), "b": ("first_column", "columns")}[operand] %>
        // Rows past the end repeat others, and their sums are never stored.
        const int own = min(${first} + row, ${limit} - ${4 if aligned and transposed else 1});
    % if transposed:
        four = read_four(${operand} + k * ${operand}_depth_stride + own, 0,
                         (uint)k < depth ? ${4 if aligned else f"{limit} - own"} : 0);
    % else:
        four = read_four(${operand} + own * ${operand}_row_stride + k, is_first ? -k : 0,
                         k < depth ? 4 : 0);
    % endif
    </%tiled:multiply>

    <%tiles:each_vector share="${share}">
        ${epilogue.fetch("first_row + row", "first_column + column")}
        ${epilogue.apply("sums[m][n]")}
    </%tiles:each_vector>
    <%tiles:each_vector share="${share}">
        ${epilogue.put("sums[m][n]", "first_row + row", "first_column + column", 4)}
    </%tiles:each_vector>
}
