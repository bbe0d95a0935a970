<%namespace name="tiles" file="/include/tiles.cl"/>
## The main loop of the portable GEMM and convolution, which makes one `tile` (a GemmTile) of a·bᵀ.
## Slices of the terms pass through two stages of local memory, and the next slice travels to
## registers while this one is multiplied.
##
## A small tile has too few sums for a work-group. Then several teams each take some of a slice's
## terms, and add up at the end.

## Declares `sums`, and fills them over `terms`. Only the first team comes out of it.
##
## The caller's body reads a slice: for its arguments `operand` ("a" or "b") and `transposed`, it
## sets `four` from `row` (of the tile) and term `k` on. The four are rows if the operand is
## transposed, and terms if not. Terms past the end must give zeros, as must those before the start
## if `first_term` is negative. Only the slice that `is_first` can have those.
<%def name="multiply(terms, a_transposed, b_transposed, first_term=0)">
    <%
        share = tiles.attr.Share.of(tile)
        quads = tile.slice_depth // 4 // tile.teams
        gap = max(4, 128 // tile.slice_depth)  # spreads a transposing write over all banks
        a_tile = tiles.attr.Tile("a_stage", tile.slice_depth, tile.rows, gap)
        b_tile = tiles.attr.Tile("b_stage", tile.slice_depth, tile.columns, gap)
        stage_floats = a_tile.floats + b_tile.floats
        floats = max(2 * stage_floats, (tile.teams - 1) * tile.rows * tile.columns)
        read_a = capture(caller.body, operand="a", transposed=a_transposed)
        read_b = capture(caller.body, operand="b", transposed=b_transposed)
    %>
    ${merging.local_array("float", "stages", floats, align=16)}
    const int team = ${f"get_local_id(0) / {share.items}" if tile.teams > 1 else 0};
    float4 sums${share.shape} = {0};
    float4 a_next[DIVIDE_UP(${tile.rows * tile.slice_depth // 4}, ${group})];
    float4 b_next[DIVIDE_UP(${tile.columns * tile.slice_depth // 4}, ${group})];

    int next_term = ${first_term};
    ${fetch("a_next", a_tile, a_transposed, read_a, is_first=True)}
    ${fetch("b_next", b_tile, b_transposed, read_b, is_first=True)}
    for (int stage = 0; next_term < ${terms}; stage ^= 1) {
        local float *a_stage = stages + stage * ${stage_floats};
        local float *b_stage = a_stage + ${a_tile.floats};
        ${stash("a_next", a_tile, a_transposed)}
        ${stash("b_next", b_tile, b_transposed)}
        barrier(CLK_LOCAL_MEM_FENCE);
        next_term += ${tile.slice_depth};
        ${fetch("a_next", a_tile, a_transposed, read_a)}
        ${fetch("b_next", b_tile, b_transposed, read_b)}
        ${tiles.multiply("sums", share, a_tile, b_tile, quads, a_transposed=True,
                         b_transposed=True, first_quad=f"team * {quads}")}
    }
% if tile.teams > 1:
    ${add_teams(share)}
% endif
</%def>

<%def name="fetch(registers, to, transposed, read, is_first=False)">
    <% lines, width = (to.lines, to.width) if transposed else (to.width, to.lines) %>
    <%tiles:each_piece lines="${lines}" width="${width}">
        const int row = ${"place" if transposed else "line"};
        const int k = next_term + ${"line" if transposed else "place"};
        const bool is_first = ${int(is_first)};
        float4 four;
        ${read}
        ${registers}[turn] = four;
    </%tiles:each_piece>
</%def>

## Local memory has a line for each term.
<%def name="stash(registers, to, transposed)">
    <% lines, width = (to.lines, to.width) if transposed else (to.width, to.lines) %>
    <%tiles:each_piece lines="${lines}" width="${width}">
    % if transposed:
        ${to.four("line", "place")} = ${registers}[turn];
    % else:
        % for lane in range(4):
        *${to.in_quad("place / 4", lane, "line")} = ${registers}[turn].s${lane};
        % endfor
    % endif
    </%tiles:each_piece>
</%def>

<%def name="add_teams(share)">
    <% slot = f"((other * {share.item_rows} + m) * {share.vectors} + n) * {share.items}" %>
    local float4 *others = (local float4 *)stages + get_local_id(0) % ${share.items};
    barrier(CLK_LOCAL_MEM_FENCE);
    <%tiles:each_vector share="${share}">
        const int other = team - 1;
        if (team > 0) others[${slot}] = sums[m][n];
    </%tiles:each_vector>
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team > 0) return;
    <%tiles:each_vector share="${share}">
        UNROLL for (int other = 0; other < ${tile.teams - 1}; other++)
            sums[m][n] += others[${slot}];
    </%tiles:each_vector>
</%def>
