<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<% vectors = cpu and element == "float" and not short %>
${real.declare(16 if vectors else 1)}
${teams.declare()}
#define RUN ${16 if vectors else 4}

// Running sums (an inclusive scan) along each row, from its end if `reverse`. A team goes through
// one of a row's `parts` in rounds, RUN elements a member. If there are several, a launch without
// `y` comes first, which leaves each part's sum in `part_sums`.
kernel void cumsum(global ${element} *y, global ${element} *part_sums,
                   global const ${element} *x, int rows, int rows_per_group, int length, int parts,
                   int reverse) {
    local ${element} scratch[${group}];
    const int id = get_local_id(0);
    const int member = id % ${team};
    const int span = DIVIDE_UP(length, parts);
    const int direction = reverse ? -1 : 1;
    for (int turn = 0; turn < ${"rows_per_group" if cpu else 1}; turn++) {
        const int number = get_group_id(0) * rows_per_group + turn + id / ${team};
        const int row = number / parts;
        const int start = number % parts * span;
        const int end = row < rows ? min(start + span, length) : 0;
        const int origin = min(row, rows - 1) * length + (reverse ? length - 1 : 0);
        ${element} carry = 0;  // the sum of earlier rounds
        ${element} lost = 0;  // what rounding took from that
        for (int earlier = row * parts; y && row < rows && earlier < number; earlier++)
            ${carry_on("part_sums[earlier]")}
        for (int round = 0; round < span; round += ${team} * RUN) {
            const int first = start + round + member * RUN;
        % if vectors:
            real sums = load_strided(x + origin + direction * first, direction, end - first);
            // Add copies that are shifted by 1, 2, 4 and 8 lanes.
            sums += (real)(0, sums.s0, sums.s12, sums.s3456, sums.s789abcde);
            sums += (real)((float2)0, sums.s01, sums.s2345, sums.s6789abcd);
            sums += (real)((float4)0, sums.s0123, sums.s456789ab);
            sums += (real)((float8)0, sums.lo);
            const real result = carry + (lost + sums);
            store_strided(result, y + origin + direction * first, direction, end - first);
            const float total = sums.sf;
        % else:
            ${element} sums[RUN];
            ${element} total = 0;
            ${element} before = 0;
            UNROLL for (int k = 0; k < RUN; k++) {
                total += first + k < end ? x[origin + direction * (first + k)] : 0;
                sums[k] = total;
            }
            // `total` grows to ever larger blocks of members.
            for (int step = 1; step < ${team}; step *= 2) {
                scratch[id] = total;
                SYNC;
                const ${element} other = scratch[id ^ step];
                SYNC;
                before += member & step ? other : 0;
                total += other;
            }
            UNROLL for (int k = 0; k < RUN; k++)
                if (y && first + k < end)
                    y[origin + direction * (first + k)] = carry + (lost + before + sums[k]);
        % endif
            ${carry_on("total")}
        }
        if (!y && member == 0 && row < rows) part_sums[number] = carry + lost;
    }
}

<%def name="carry_on(term)">{
    const ${element} next = carry + ${term};
% if element == "float":
    lost += isfinite(next) ? (carry - next) + ${term} : 0;
% endif
    carry = next;
}</%def>
