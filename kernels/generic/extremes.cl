<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Argmax and argmin: the largest or smallest element of each row, and its position. The first of
## equals wins, and NaN beats any number. A long row is cut into `parts`; a second launch then
## compares their winners, whose positions it gets as `earlier`.
${real.declare(lanes)}
${teams.declare()}
#define BEATS(a, b) (((a) ${">" if name == "argmax" else "<"} (b)) | (((a) != (a)) & ((b) == (b))))
#define value ${"real" if lanes > 1 else element}

INLINE void challenge(${element} *best, int *place, ${element} rival, int rival_place) {
    if (BEATS(rival, *best) || (!BEATS(*best, rival) && rival_place < *place)) {
        *best = rival;
        *place = rival_place;
    }
}

kernel void ${name}(global ${element} *values, global long *positions,
                    global const ${element} *x, global const long *earlier, int rows,
                    int rows_per_group, int length, int parts) {
    local ${element} shared_best[${group}];
    local int shared_place[${group}];
    const int id = get_local_id(0);
    const int member = id % ${team};
    const int span = DIVIDE_UP(length, parts);
    for (int turn = 0; turn < ${"rows_per_group" if cpu else 1}; turn++) {
        const int row = get_group_id(0) * rows_per_group + turn + id / ${team};
        const int own = min(row, rows - 1);
        const int start = own % parts * span;
        const int end = min(start + span, length);
        global const ${element} *from = x + own / parts * length;

        value leaders = from[start];
        whole places = start;
        for (int i = start + member * LANES; i < end; i += ${team} * LANES) {
            const value next = ${"load(from + i, end - i)" if lanes > 1 else "from[i]"};
            const whole wins = BEATS(next, leaders) & (LANE_INDEX < end - i);
            leaders = wins ? next : leaders;
            places = wins ? i + LANE_INDEX : places;
        }
    % if lanes > 1:
        float best = lane_${name[3:]}(leaders);
        places = BEATS((real)best, leaders) ? (whole)INT_MAX : places;
        const int8 eight = min(places.lo, places.hi);
        const int4 four = min(eight.lo, eight.hi);
        int place = min(min(four.x, four.y), min(four.z, four.w));
    % else:
        ${element} best = leaders;
        int place = places;
    % endif
        for (int step = 1; step < ${team}; step *= 2) {
            shared_best[id] = best;
            shared_place[id] = place;
            SYNC;
            challenge(&best, &place, shared_best[id ^ step], shared_place[id ^ step]);
            SYNC;
        }
        if (member == 0 && row < rows) {
            values[row] = best;
            positions[row] = earlier ? earlier[row / parts * length + place] : place;
        }
    }
}
