<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
<%namespace name="gemv" file="/include/gemv.cl"/>
## GEMV on any GPU. A team of work-items makes ROWS x 4 outputs, and its members share out the
## depth. A work-group's teams stand `stacked` high, so that they share their reads of b.
<%
    across = group // team // stacked  # teams side by side
    merged = min(team, 32) if ptx else 1  # members that add by shuffles
    kept = team // merged  # partial sums that pass through local memory
    folded = 8 if kept > 16 else kept  # many are added in two rounds
%>
<% merging.allow("persistent") %>
<% merging.defines(macros="TERM SLOT EXCHANGE") %>
${real.declare(4, aligned=whole_vectors)}
${teams.declare()}
${epilogue.declare(4)}
${gemv.declare(4 * team)}
#define TERM(turn) (4 * ((turn) * ${team} + member))
#define EXCHANGE(x, step) exchange(x, step, partial_squares)
#define SLOT(r, i) ((team * ROWS + (r)) * ${kept + 1} + (i))  // padded, against bank conflicts

<%def name="fetch(first)">
    UNROLL for (int turn = 0; turn < AHEAD; turn++)
        UNROLL for (int c = 0; c < 4; c++) weights[turn][c] = LOAD_B(c, TERM(${first} + turn));
</%def>

kernel void gemv(${gemv.parameters()}) {
    <% slots = tile_rows * (group // team) * (kept + 1) %>
    ${merging.local_array("float4", "partial_sums", slots)}
    ${merging.local_array("float", "partial_squares", slots)}
    const int member = get_local_id(0) % ${team};
    const int team = get_local_id(0) / ${team};
    const int first_column = (get_group_id(0) * ${across} + team / ${stacked}) * 4;
    const int first_row = (get_group_id(1) * ${stacked} + team % ${stacked}) * ROWS;
    float4 weights[AHEAD][4];
    ${fetch(0)}
    ${epilogue.fetch("first_row + member % ROWS", "first_column")}
    ${merging.wait_for("a")}

    float4 sums[ROWS] = {0};
    float squares[ROWS] = {0};
    for (int first = 0; first < TURNS; first += AHEAD) {
        if (first > 0) { ${fetch("first")} }
        UNROLL for (int turn = 0; turn < AHEAD; turn++)
            UNROLL for (int r = 0; r < ROWS; r++) {
                const float4 x = LOAD_A(r, TERM(first + turn));
                const float4 *w = weights[turn];
% for lane in "xyzw":
                sums[r] += x.${lane} * (float4)(w[0].${lane}, w[1].${lane},
                                                w[2].${lane}, w[3].${lane});
% endfor
% if normalize:
                squares[r] += dot(x, x);
% endif
            }
    }
    UNROLL for (int r = 0; r < ROWS; r++) {
        const int slot = SLOT(r, member / ${merged});
% if merged > 1:
        // In the first two exchanges a work-item gives away half of its columns, so one is left.
        const float2 given = member & 1 ? sums[r].lo : sums[r].hi;
        const float2 two = (member & 1 ? sums[r].hi : sums[r].lo)
                         + (float2)(EXCHANGE(given.x, 1), EXCHANGE(given.y, 1));
        float sum = (member & 2 ? two.y : two.x) + EXCHANGE(member & 2 ? two.x : two.y, 2);
        UNROLL for (int step = 4; step < ${merged}; step *= 2) sum += EXCHANGE(sum, step);
    % if normalize:
        squares[r] = team_sum(squares[r], ${merged}, partial_squares);
    % endif
        const int column = member % 2 * 2 + member / 2 % 2;
        if (member % ${merged} < 4) ((local float *)&partial_sums[slot])[column] = sum;
% else:
        partial_sums[slot] = sums[r];
% endif
        if (member % ${merged} == 0) partial_squares[slot] = squares[r];
    }
    SYNC;
% if folded < kept:
    for (int at = member; at < ROWS * ${folded}; at += ${team}) {
        const int slot = SLOT(at / ${folded}, at % ${folded});
        float4 sum = 0;
        float square = 0;
        UNROLL for (int i = 0; i < ${kept}; i += ${folded}) {
            sum += partial_sums[slot + i];
            square += partial_squares[slot + i];
        }
        partial_sums[slot] = sum;
        partial_squares[slot] = square;
    }
    SYNC;
% endif
    if (member < ROWS) {
        ${gemv.finish(folded, "partial_sums[SLOT(member, i)]", "partial_squares[SLOT(member, i)]",
                      "first_row + member", "first_column")}
    }
}
