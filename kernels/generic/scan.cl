<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Running products and extremes along each row. An element is a pair (a, b), and `joined` gives the
## pair of two neighbouring stretches. A team goes through a row in rounds, RUN elements a member.
<% backward = name == "cumprod_backward" %>
${real.declare(1)}
${teams.declare()}
#define RUN 4

% if name in ("cummax", "cummin"):
// The extreme, and its position: the last of equals, or of NaNs.
typedef struct { ${element} a; int b; } pair;
#define NEUTRAL ((pair){0, -1})
#define READ(n) ((pair){x[n], n})
#define WRITE(n, total) { y[n] = total.a; positions[origin + n] = total.b; }
INLINE pair joined(pair early, pair late) {
    const bool wins = late.a ${">=" if name == "cummax" else "<="} early.a || late.a != late.a;
    return early.b < 0 || (wins && late.b >= 0) ? late : early;
}
% else:
// The map r -> a r + b.
typedef struct { ${element} a, b; } pair;
#define NEUTRAL ((pair){1, 0})
    % if backward:
// From the row's end, r[i] = x[i + 1] r[i + 1] + g[i], and then dx[i] = products[i - 1] r[i]. That
// needs no division, so a zero in x does no harm.
#define AT(n) (length - 1 - (n))
#define READ(n) ((pair){n ? x[AT(n) + 1] : 1, g[origin + AT(n)]})
#define WRITE(n, total) y[AT(n)] = total.b * (AT(n) ? products[origin + AT(n) - 1] : 1);
    % else:
#define READ(n) ((pair){x[n], 0})
#define WRITE(n, total) y[n] = total.a;
    % endif
INLINE pair joined(pair early, pair late) {
    const ${element} carried = late.a * early.b;
    // A GPU joins long stretches. Where b is zero, their product's overflow must not make it NaN.
    return (pair){early.a * late.a, ${"carried" if cpu else "(early.b == 0 ? 0 : carried)"} + late.b};
}
% endif

kernel void ${name}(global ${element} *out, global long *positions,
                    global const ${element} *source, global const float *g,
                    global const float *products, int rows, int rows_per_group, int length) {
    local pair scratch[${group}];
    const int id = get_local_id(0);
    const int member = id % ${team};
    for (int turn = 0; turn < ${"rows_per_group" if cpu else 1}; turn++) {
        const int row = get_group_id(0) * rows_per_group + turn + id / ${team};
        const int end = row < rows ? length : 0;
        const int origin = min(row, rows - 1) * length;
        global const ${element} *x = source + origin;
        global ${element} *y = out + origin;
        pair carry = NEUTRAL;  // of earlier rounds
    % if cpu:
        for (int n = 0; n < end; n++) {
            carry = joined(carry, READ(n));
            WRITE(n, carry)
        }
    % else:
        for (int round = 0; round < length; round += ${team} * RUN) {
            const int first = round + member * RUN;
            pair own[RUN];
            pair total = NEUTRAL;
            pair before = NEUTRAL;
            UNROLL for (int k = 0; k < RUN; k++) {
                const int n = first + k;
                if (n < end) total = joined(total, READ(n));
                own[k] = total;
            }
            // `total` grows to ever larger blocks of members.
            for (int step = 1; step < ${team}; step *= 2) {
                scratch[id] = total;
                SYNC;
                const pair other = scratch[id ^ step];
                SYNC;
                before = member & step ? joined(other, before) : before;
                total = member & step ? joined(other, total) : joined(total, other);
            }
            before = joined(carry, before);
            UNROLL for (int k = 0; k < RUN; k++) {
                const int n = first + k;
                const pair result = joined(before, own[k]);
                if (n < end) WRITE(n, result)
            }
            carry = joined(carry, total);
        }
    % endif
    }
}
