<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="keys" file="/include/sort_keys.cl"/>
## Sorting long rows: a stable radix sort, eight bits a pass, from the lowest digit up.
##
## x is [rows][length], and a work-group takes `span` elements of one row. `find_spread` tells which
## bits need sorting. Each pass is then `count_digits` and `move_by_digit`, and those that are not
## needed return at once. So nothing is read back.
${real.declare(1)}
${teams.declare()}
${keys.declare(element)}
#define DIGITS 256
#define BAND ${band}  // work-groups whose counts are also added up
typedef ${"ulong" if element == "long" else "uint"} bits;
#define TOP_BIT ((bits)1 << (8 * sizeof(bits) - 1))

INLINE bits bits_of(${element} x, int descending) {
    return (bits)key_of(x) ^ (descending ? ~TOP_BIT : TOP_BIT);
}

<%def name="enter()">
    const int id = get_local_id(0);
    const int groups = DIVIDE_UP(length, span);  // of a row
    const int row = get_group_id(0) / groups;
    const int part = get_group_id(0) % groups;
    const int start = row * length + part * span;
    const int count = min(span, length - part * span);
</%def>

## The passes go from x to `out` and `spare` in turns, so that the last one ends in `out`.
## counts is [rows][groups][DIGITS], and band_counts is [passes][rows][bands][DIGITS].
<%def name="enter_pass()">
    ${enter()}
    // The digits are those of (key - base) >> shift, which drops low bits that all keys share.
    const bits reach = max(upsample((uint)spread[1], (uint)spread[0]), (ulong)1);
    const bits first_key = bits_of(x[0], descending);
    const bits base = sub_sat(first_key, reach);
    const int shift = popcount(~reach & (reach - 1));
    const int key_bits = 8 * sizeof(bits) - clz((add_sat(first_key, reach) - base) >> shift);
    const int passes = DIVIDE_UP(key_bits, 8);
    if (pass_number >= passes) return;
    const bool fills_out = (passes - pass_number) % 2;
    global const ${element} *from = (pass_number == 0 ? x : fills_out ? spare : out) + start;
    const int bands = DIVIDE_UP(groups, BAND);
    band_counts += (pass_number * (get_num_groups(0) / groups) + row) * bands * DIGITS;
    counts += row * groups * DIGITS;
</%def>
#define DIGIT_OF(value) \
    ((int)((bits_of(value, descending) - base) >> (shift + 8 * pass_number)) & (DIGITS - 1))

% if name == "find_spread":
// spread, in two words, starts at zero. It gets every bit of any key's distance from the first.
kernel void find_spread(global int *spread, global const ${element} *x, int length, int span) {
    local int words[2];
    ${enter()}
    const bits first = bits_of(x[0], 0);
    bits found = 0;
    #pragma unroll 8
    SPREAD(i, count) {
        const bits key = bits_of(x[start + i], 0);
        found |= key > first ? key - first : first - key;
    }
    SPREAD(word, 2) words[word] = 0;
    SYNC;
    for (int word = 0; word < sizeof(bits) / 4; word++) {
        const int own = (int)(found >> 32 * word);
        ${"words[word] = own" if cpu else "atomic_or(words + word, own)"};
    }
    SYNC;
    SPREAD(word, 2) atomic_or(spread + word, words[word]);
}
% elif name == "count_digits":
kernel void count_digits(global int *counts, global int *band_counts,
                         global const ${element} *out, global const ${element} *spare,
                         global const ${element} *x, global const int *spread,
                         int length, int span, int descending, int pass_number) {
    local int tally[DIGITS];
    ${enter_pass()}
    SPREAD(digit, DIGITS) tally[digit] = 0;
    SYNC;
    % if cpu:
    SPREAD(i, count) tally[DIGIT_OF(from[i])]++;
    % else:
    for (int first = id; first < count; first += 8 * ${group}) {
        ${element} own[8];  // all reads first, so that their waits overlap
        UNROLL for (int k = 0; k < 8; k++) own[k] = from[min(first + k * ${group}, count - 1)];
        UNROLL for (int k = 0; k < 8; k++)
            if (first + k * ${group} < count) atomic_inc(tally + DIGIT_OF(own[k]));
    }
    % endif
    SYNC;
    SPREAD(digit, DIGITS) {
        counts[part * DIGITS + digit] = tally[digit];
        atomic_add(band_counts + part / BAND * DIGITS + digit, tally[digit]);
    }
}
% else:
// The sum of x over the work-items before this one. x itself becomes the sum over all.
INLINE uint sum_before(uint *x, local float *scratch) {
    uint before = 0;
    UNROLL for (int step = 1; step < ${group}; step *= 2) {
        const uint other = as_uint(exchange(as_float(*x), step, scratch));
        before += get_local_id(0) & step ? other : 0;
        *x += other;
    }
    return before;
}

% if not cpu:
// A tile's elements go to teams of 32 in turn, and within a team's share to its members in turn.
#define ITEMS ${items}  // of a work-item
#define TILE (DIGITS * ITEMS)
#define TEAMS (DIGITS / 32)
#define EACH_ITEM(k) UNROLL for (int k = 0; k < ITEMS; k++)

// How many of the team's elements so far have this digit, with the members before this one.
// `tally` and `members` are the team's own, by digit, and start at zero.
INLINE int rank_in_team(int digit, local ushort *tally, local uint *members) {
    const uint own = 1u << get_local_id(0) % 32;
    % if ptx:
    uint same = UINT_MAX;  // by a vote on each bit, which is quicker than match.any
    UNROLL for (int bit = 1; bit < DIGITS; bit *= 2) {
        uint agreeing;
        asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1;"
                     "@!p not.b32 %0, %0;}" : "=r"(agreeing) : "r"(digit & bit));
        same &= agreeing;
    }
#define SYNC_TEAM asm volatile("bar.warp.sync -1;" ::: "memory")
    SYNC_TEAM;
    % else:
#define SYNC_TEAM SYNC
    atomic_xor(members + digit, own);
    SYNC_TEAM;
    const uint same = members[digit];
    % endif
    const int rank = tally[digit] + popcount(same & (own - 1));
    SYNC_TEAM;
    ${"" if ptx else "atomic_xor(members + digit, own);"}
    if (same / 2 < own) tally[digit] = rank + 1;  // the last of them
    return rank;
}
% endif

// With `order`, each element's first position goes along, through `even` and `odd`.
kernel void move_by_digit(global ${element} *out, global ${element} *spare,
    % if with_order:
                          global long *order, global int *even, global int *odd,
    % endif
                          global const ${element} *x, global const int *counts,
                          global const int *band_counts, global const int *spread,
                          int length, int span, int descending, int pass_number) {
    local int next[DIGITS];  // where the next element with each digit goes
    local float scratch[${group}];
    % if not cpu:
    local ${"long" if element == "long" else "int"} room[TILE];  // for a tile in its new order
    local ushort tallies[TEAMS][DIGITS];
    local uint members[${1 if ptx else "TEAMS"}][DIGITS];
    % endif
    ${enter_pass()}
    global ${element} *to = fills_out ? out : spare;
    uint filled = row * length;
    for (int first = 0; first < DIGITS; first += ${group}) {
        const int digit = first + id;
        uint total = 0;
        uint earlier = 0;
        #pragma unroll 8
        for (int band = 0; band < bands; band++) {
            total += band_counts[band * DIGITS + digit];
            earlier += band < part / BAND ? band_counts[band * DIGITS + digit] : 0;
        }
        #pragma unroll 8
        for (int other = part / BAND * BAND; other < part; other++)
            earlier += counts[other * DIGITS + digit];
        next[digit] = filled + earlier + sum_before(&total, scratch);
        filled += total;
    }

    % if with_order:
    global const int *positions = (pass_number % 2 ? even : odd) + start;
#define POSITION(i) (pass_number == 0 ? part * span + (i) : positions[i])
#define PUT_POSITION(place, position) \
    if (pass_number == passes - 1) order[place] = (position); \
    else (pass_number % 2 ? odd : even)[place] = (position)
    % endif
    % if cpu:
    for (int i = 0; i < count; i++) {
        const ${element} value = from[i];
        const int place = next[DIGIT_OF(value)]++;
        to[place] = value;
        ${"PUT_POSITION(place, POSITION(i));" if with_order else ""}
    }
    % else:
    local ${element} *staged = (local ${element} *)room;
    const int team = id / 32;
    int filled_to = next[id];  // a work-item looks after the digit of its own number
        % if not ptx:
    for (int other = 0; other < TEAMS; other++) members[other][id] = 0;
        % endif
#define READ(k) ((team * ITEMS + (k)) * 32 + id % 32)
#define WRITTEN(k) ((k) * DIGITS + id)
    for (int first = 0; first < count; first += TILE) {
        const int left = count - first;  // what lies past it has the last digit, and stays last
        ${element} values[ITEMS];
        int places[ITEMS];
        EACH_ITEM(k) values[k] = from[first + min(READ(k), left - 1)];
        UNROLL for (int other = 0; other < TEAMS; other++) tallies[other][id] = 0;
        SYNC;
        EACH_ITEM(k) {
            const int digit = READ(k) < left ? DIGIT_OF(values[k]) : DIGITS - 1;
            const int rank = rank_in_team(digit, tallies[team], members[${0 if ptx else "team"}]);
            places[k] = rank * DIGITS + digit;
        }
        SYNC;

        // The tallies become the places in the tile where each team's elements of a digit start.
        uint total = 0;
        UNROLL for (int other = 0; other < TEAMS; other++) total += tallies[other][id];
        const int tally = total;
        int place = sum_before(&total, scratch);
        next[id] = filled_to - place;
        filled_to += tally;
        UNROLL for (int other = 0; other < TEAMS; other++) {
            const int own = tallies[other][id];
            tallies[other][id] = place;
            place += own;
        }
        SYNC;
        EACH_ITEM(k) {
            places[k] = (places[k] >> 8) + tallies[team][places[k] & (DIGITS - 1)];
            staged[places[k]] = values[k];
        }
        % if with_order:
        int moved[ITEMS];
        EACH_ITEM(k) moved[k] = POSITION(first + min(READ(k), left - 1));
        % endif
        SYNC;

        int targets[ITEMS];
        EACH_ITEM(k) {
            targets[k] = next[DIGIT_OF(staged[WRITTEN(k)])] + WRITTEN(k);
            if (WRITTEN(k) < left) to[targets[k]] = staged[WRITTEN(k)];
        }
        % if with_order:
        SYNC;
        EACH_ITEM(k) room[places[k]] = moved[k];
        SYNC;
        EACH_ITEM(k) if (WRITTEN(k) < left) { PUT_POSITION(targets[k], room[WRITTEN(k)]); }
        % endif
    }
    % endif
}
% endif
