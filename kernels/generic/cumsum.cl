<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<% vectors = cpu and element == "float" %>
${real.declare(16 if vectors else 1)}
${teams.declare()}
#define RUN ${16 if vectors else 4}

// Running sums (an inclusive scan) along each row, from its end if `reverse`. A team goes through
// a row in rounds, RUN elements a member.
kernel void cumsum(global ${element} *y, global const ${element} *x, int rows, int rows_per_group,
                   int length, int reverse) {
    local ${element} scratch[${group}];
    const int id = get_local_id(0);
    const int member = id % ${team};
    const int direction = reverse ? -1 : 1;
    for (int turn = 0; turn < ${"rows_per_group" if cpu else 1}; turn++) {
        const int row = get_group_id(0) * rows_per_group + turn + id / ${team};
        const int end = row < rows ? length : 0;
        const int origin = min(row, rows - 1) * length + (reverse ? length - 1 : 0);
        ${element} carry = 0;  // the sum of earlier rounds
        ${element} lost = 0;  // what rounding took from that
        for (int round = 0; round < length; round += ${team} * RUN) {
            const int first = round + member * RUN;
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
                if (first + k < end)
                    y[origin + direction * (first + k)] = carry + (lost + before + sums[k]);
        % endif
            const ${element} next = carry + total;
        % if element == "float":
            lost += isfinite(next) ? (carry - next) + total : 0;
        % endif
            carry = next;
        }
    }
}
