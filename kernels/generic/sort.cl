<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Sorting rows: a bitonic network sorts tiles, and merges join a row's tiles two by two.
##
## An entry is a long, with a key above the element's position. So one comparison orders two
## entries, and equal keys keep their order. The last launch keeps only the positions.
${real.declare(1)}
${teams.declare()}
#define PADDING LONG_MAX
#define RESULT(entry) (is_last ? (entry) & 0xffffffffL : (entry))

% if name == "sort_tiles":
% if cpu:
// Each lane of a vector is in a tile of its own.
typedef long${lanes} entries;
#define SLOT(slot) (slot)
#define AT(number, place) ((long *)buffer)[(place) * ${lanes} + (number)]
% else:
// Tiles lie end to end. A gap after every 16 entries spreads strided reads over the banks.
typedef long entries;
#define SLOT(slot) ((slot) + (slot) / 16)
#define AT(number, place) buffer[SLOT((number) * tile + (place))]
% endif

// Integers in the order of the elements. NaN is the largest, and the two zeros are equal.
INLINE int key_of(${element} x) {
% if element == "float":
    const int magnitude = as_int(x) & INT_MAX;
    return isnan(x) ? INT_MAX : x < 0 ? -magnitude : magnitude;
% else:
    return x;
% endif
}

## The network's next `steps` strides, from `stride` down, on 2^steps entries in registers.
<%def name="exchange(steps)">
    const int lowest = stride >> ${steps - 1};
    SPREAD(i, slots >> ${steps}) {
        const int first = (i & -lowest) << ${steps} | (i & (lowest - 1));
        const long flip = first & size & (tile - 1) ? -1 : 0;  // every other block descends
    % for k in range(2**steps):
        entries e${k} = buffer[SLOT(first + ${k} * lowest)] ^ flip;
    % endfor
    % for distance in [2**step for step in reversed(range(steps))]:
        % for k in [k for k in range(2**steps) if not k & distance]:
        ORDER(e${k}, e${k + distance});
        % endfor
    % endfor
    % for k in range(2**steps):
        buffer[SLOT(first + ${k} * lowest)] = e${k} ^ flip;
    % endfor
    }
</%def>
#define ORDER(a, b) { const entries low = a < b ? a : b; b = a < b ? b : a; a = low; }

// x is [rows][length]. out is [rows][tiles of a row][keep]: the first entries of each sorted tile.
// `tile` is a power of two.
kernel void sort_tiles(global long *out, global const ${element} *x, int tiles, int length,
                       int tile, int keep, int descending, int is_last) {
    ${"" if cpu else "local "}entries buffer[SLOT(${capacity})];
    const int slots = ${"tile" if cpu else capacity};
    const int per_group = ${lanes if cpu else f"{capacity} / tile"};
    const int first_tile = get_group_id(0) * per_group;
    const int per_row = DIVIDE_UP(length, tile);
    const int shift = 31 - clz(tile);
    SPREAD(i, per_group * tile) {
        const int number = first_tile + (i >> shift);
        const int row = per_row == 1 ? number : number / per_row;
        const int position = (number - row * per_row) * tile + (i & (tile - 1));
        const bool exists = number < tiles && position < length;
        const int key = exists ? key_of(x[row * length + position]) : 0;
        AT(i >> shift, i & (tile - 1)) =
            exists ? upsample(descending ? ~key : key, (uint)position) : PADDING;
    }
    for (int size = 2; size <= tile; size *= 2) {
        for (int stride = size / 2; stride > 0; stride /= 8) {
            SYNC;
            if (stride >= 4) {
                ${exchange(3)}
            } else if (stride == 2) {
                ${exchange(2)}
            } else {
                ${exchange(1)}
            }
        }
    }
    SYNC;
    SPREAD(i, per_group * tile) {
        const int number = first_tile + (i >> shift);
        const int place = i & (tile - 1);
        if (number < tiles && place < keep)
            out[number * keep + place] = RESULT(AT(i >> shift, place));
    }
}
% else:
// entries is [rows][runs][length], each run sorted. out is [rows][half as many][keep]: the first
// entries of each merged pair. A work-item finds where its `span` entries start (a merge path).
kernel void merge_runs(global long *out, global const long *entries, int pieces, int span,
                       int runs, int length, int keep, int is_last) {
    const int piece = get_global_id(0);
    if (piece >= pieces) return;
    const int pair = piece / DIVIDE_UP(keep, span);
    const int start = piece % DIVIDE_UP(keep, span) * span;
    const int row = pair / DIVIDE_UP(runs, 2);
    const int run = pair % DIVIDE_UP(runs, 2) * 2;
    global const long *a = entries + (row * runs + run) * length;
    global const long *b = a + length;
    const int b_length = run + 1 < runs ? length : 0;

    int i = min(max(start - b_length, 0), length);  // how many of those before `start` are a's
    for (int high = min(start, length); i < high;) {
        const int middle = hadd(i, high);
        if (a[middle] < b[start - middle - 1]) i = middle + 1;
        else high = middle;
    }
    for (int at = start; at < min(start + span, keep); at++) {
        const long left = i < length ? a[i] : PADDING;
        const long right = at - i < b_length ? b[at - i] : PADDING;
        out[pair * keep + at] = RESULT(min(left, right));
        i += left <= right;
    }
}
% endif
