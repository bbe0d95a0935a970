<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Running products and extremes along each row. A stretch of the row is summed up by a pair of
## variables, NAME_a and NAME_b. A team goes through a row in rounds, RUN elements a member.
## A GPU may cut rows into `parts`. A launch without `y` then comes first, and leaves their pairs.
<% extreme = name in ("cummax", "cummin") %>
${real.declare(16 if cpu else 1)}
${teams.declare()}
#define RUN 4

% if extreme:
// The extreme, and its position: the last of equals, or of NaNs.
#define b_type int
#define NO_A 0
#define NO_B -1
#define A(n) x[origin + n]
#define B(n) n
#define WRITE(n, a, b) { y[origin + n] = a; positions[origin + n] = b; }
% else:
// The map r -> a r + b.
#define b_type ${element}
#define NO_A 1
#define NO_B 0
    % if name == "cumprod":
#define A(n) x[origin + n]
#define B(n) 0
#define WRITE(n, a, b) y[origin + n] = a;
    % else:
// From the row's end, r[i] = x[i + 1] r[i + 1] + g[i], and then dx[i] = products[i - 1] r[i]. That
// needs no division, so a zero in x does no harm.
#define AT(n) (length - 1 - (n))
#define A(n) (n ? x[origin + AT(n) + 1] : 1)
#define B(n) g[origin + AT(n)]
#define WRITE(n, a, b) y[origin + AT(n)] = b * (AT(n) ? products[origin + AT(n) - 1] : 1);
    % endif
% endif
#define PAIR(name, a, b) ${element} name##_a = a; b_type name##_b = b

## The pair of two neighbouring stretches together.
<%def name="join(result, early, late)">{
% if extreme:
    const bool wins = ${late}_a ${">=" if name == "cummax" else "<="} ${early}_a
                   || ${late}_a != ${late}_a;
    const bool is_late = ${early}_b < 0 || (wins && ${late}_b >= 0);
    ${result}_a = is_late ? ${late}_a : ${early}_a;
    ${result}_b = is_late ? ${late}_b : ${early}_b;
% else:
    // A GPU joins long stretches. Where b is zero, their product's overflow must not make it NaN.
    ${result}_b = (${"" if cpu else f"{early}_b == 0 ? 0 : "}${late}_a * ${early}_b) + ${late}_b;
    ${result}_a = ${early}_a * ${late}_a;
% endif
}</%def>

kernel void ${name}(global ${element} *y, global long *positions,
                    global const ${element} *x, global const float *g,
                    global const float *products, global ${element} *part_a,
                    global ${"int" if extreme else element} *part_b, int rows, int rows_per_group,
                    int length, int parts) {
% if cpu:
    // Each step waits for the one before, so RUN rows go side by side. Past the end, one repeats.
    const int start = get_group_id(0) * rows_per_group;
    const int last = min(rows, start + rows_per_group) - 1;
    for (int row = start; row <= last; row += RUN) {
        ${element} own_a[RUN] = {NO_A, NO_A, NO_A, NO_A};
        b_type own_b[RUN] = {NO_B, NO_B, NO_B, NO_B};
        for (int n = 0; n < length; n++)
            UNROLL for (int k = 0; k < RUN; k++) {
                const int origin = min(row + k, last) * length;
                PAIR(total, own_a[k], own_b[k]);
                PAIR(next, A(n), B(n));
            % if name == "cumprod_backward":  # the processor foresees no short backward runs
                if (k == 0 && n % (LANES / RUN) == 0) {
                    const long ahead = (long)(row + RUN) * length + n * RUN;
                    FETCH_AHEAD(x + ahead), FETCH_AHEAD(g + ahead);
                    FETCH_AHEAD(products + ahead), FETCH_AHEAD(y + ahead);
                }
            % endif
                ${join("total", "total", "next")}
                WRITE(n, total_a, total_b)
                own_a[k] = total_a;
                own_b[k] = total_b;
            }
    }
% else:
    local ${element} scratch_a[${group}];
    local b_type scratch_b[${group}];
    const int id = get_local_id(0);
    const int member = id % ${team};
    const int number = get_group_id(0) * rows_per_group + id / ${team};
    const int row = number / parts;
    const int span = DIVIDE_UP(length, parts);
    const int start = number % parts * span;
    const int end = row < rows ? min(start + span, length) : 0;
    const int origin = min(row, rows - 1) * length;
    PAIR(carry, NO_A, NO_B);  // of earlier rounds
    for (int earlier = row * parts; y && row < rows && earlier < number; earlier++) {
        PAIR(next, part_a[earlier], part_b[earlier]);
        ${join("carry", "carry", "next")}
    }
    for (int round = 0; round < span; round += ${team} * RUN) {
        const int first = start + round + member * RUN;
        ${element} own_a[RUN];
        b_type own_b[RUN];
        PAIR(total, NO_A, NO_B);
        PAIR(before, NO_A, NO_B);
        UNROLL for (int k = 0; k < RUN; k++) {
            const int n = first + k;
            if (n < end) {
                PAIR(next, A(n), B(n));
                ${join("total", "total", "next")}
            }
            own_a[k] = total_a;
            own_b[k] = total_b;
        }
        // `total` grows to ever larger blocks of members.
        for (int step = 1; step < ${team}; step *= 2) {
            scratch_a[id] = total_a;
            scratch_b[id] = total_b;
            SYNC;
            PAIR(other, scratch_a[id ^ step], scratch_b[id ^ step]);
            SYNC;
            if (member & step) {
                ${join("before", "other", "before")}
                ${join("total", "other", "total")}
            } else ${join("total", "total", "other")}
        }
        ${join("before", "carry", "before")}
        UNROLL for (int k = 0; k < RUN; k++) {
            const int n = first + k;
            PAIR(result, own_a[k], own_b[k]);
            ${join("result", "before", "result")}
            if (y && n < end) WRITE(n, result_a, result_b)
        }
        ${join("carry", "carry", "total")}
    }
    if (!y && member == 0 && row < rows) {
        part_a[number] = carry_a;
        part_b[number] = carry_b;
    }
% endif
}
