<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="keys" file="/include/sort_keys.cl"/>
## Sorting rows: a bitonic network sorts tiles, and merges join a row's tiles two by two. Where few
## of a row's elements are wanted, a CPU picks them from each tile with a heap.
##
## An entry is a long, with a key above the element's position. So one comparison orders two
## entries, and equal keys keep their order. The last launch keeps only the positions.
${real.declare(1)}
${teams.declare()}
#define PADDING LONG_MAX
#define RESULT(entry) (is_last ? (entry) & 0xffffffffL : (entry))
#define ENTRY(key, position) upsample(descending ? ~(key) : (key), (uint)(position))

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

${keys.declare(element)}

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
// `tile` is a power of two. An x of longs holds the entries that an earlier launch kept.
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
% if takes_entries:
        AT(i >> shift, i & (tile - 1)) = exists ? x[row * length + position] : PADDING;
% else:
        const int key = exists ? key_of(x[row * length + position]) : 0;
        AT(i >> shift, i & (tile - 1)) = exists ? ENTRY(key, position) : PADDING;
% endif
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
% elif name == "select_from_tiles":
${keys.declare(element)}

INLINE void replace_largest(global long *heap, int count, long entry) {
    int at = 0;
    for (int child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= entry) break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

// Gives what sort_tiles gives, for a `tile` of any size. Each tile's part of out is its heap.
kernel void select_from_tiles(global long *out, global const ${element} *x, int tiles, int length,
                              int tile, int keep, int descending, int is_last) {
    const int per_group = DIVIDE_UP(tiles, (int)get_num_groups(0));
    const int per_row = DIVIDE_UP(length, tile);
    const int first_tile = get_group_id(0) * per_group;
    for (int number = first_tile; number < min(first_tile + per_group, tiles); number++) {
        global const ${element} *row = x + number / per_row * length;
        global long *heap = out + number * keep;
        const int start = number % per_row * tile;
        const int end = start + min(tile, length - start);
        for (int place = 0; place < keep; place++) heap[place] = PADDING;
        for (int position = start; position < end; position++) {
            if (heap[0] != PADDING) {  // most elements lose to the last one that is kept
                const ${element} last = row[(int)heap[0]];
                if (descending) while (position < end && row[position] <= last) position++;
                else while (position < end && row[position] >= last) position++;
                if (position == end) break;
            }
            const long entry = ENTRY(key_of(row[position]), position);
            if (entry < heap[0]) replace_largest(heap, keep, entry);
        }
        for (int place = keep - 1; place >= 0; place--) {
            const long largest = heap[0];
            replace_largest(heap, place, heap[place]);
            heap[place] = RESULT(largest);
        }
    }
}
% else:
// How many of the first `count` entries of two merged runs come from `a` (a merge path).
% for space in ("global", "local"):
INLINE int ${space}_path(${space} const long *a, int a_length, ${space} const long *b, int b_length,
                         int count) {
    int low = min(max(count - b_length, 0), a_length);
    for (int high = min(count, a_length); low < high;) {
        const int middle = hadd(low, high);
        if (a[middle] < b[count - middle - 1]) low = middle + 1;
        else high = middle;
    }
    return low;
}
% endfor
#define SPAN ${span}
#define PIECE ${group * span}
#define EACH_OWN(k) ${"" if cpu else "UNROLL "}for (int k = 0; k < SPAN; k++)

// entries is [rows][runs][length], each run sorted. out is [rows][half as many][keep]: the first
// entries of each merged pair. A work-group makes PIECE of them, and each work-item SPAN.
kernel void merge_runs(global long *out, global const long *entries, int runs, int length, int keep,
                       int is_last) {
    local long staged[PIECE];
    local int from_a[2];  // how many of a's entries come before the piece, and up to its end
    const int pair = get_group_id(0) / DIVIDE_UP(keep, PIECE);
    const int start = get_group_id(0) % DIVIDE_UP(keep, PIECE) * PIECE;
    const int run = pair % DIVIDE_UP(runs, 2) * 2;
    global const long *a = entries + (pair / DIVIDE_UP(runs, 2) * runs + run) * length;
    global const long *b = a + length;
    const int b_length = run + 1 < runs ? length : 0;
    SPREAD(end, 2) from_a[end] = global_path(a, length, b, b_length, start + end * PIECE);
    SYNC;

    const int a_count = from_a[1] - from_a[0];
    long own[SPAN];
    EACH_OWN(k) {  // all reads first, so that their waits overlap
        const int i = k * ${group} + get_local_id(0);
        const int at = i < a_count ? from_a[0] + i : length + start + i - from_a[1];
        own[k] = at < length + b_length ? a[at] : PADDING;
    }
    EACH_OWN(k) staged[k * ${group} + get_local_id(0)] = own[k];
    SYNC;

    const int first = get_local_id(0) * SPAN;
    int left = local_path(staged, a_count, staged + a_count, PIECE - a_count, first);
    int right = a_count + first - left;
    EACH_OWN(k) {
        const long x = left < a_count ? staged[left] : PADDING;
        const long y = right < PIECE ? staged[right] : PADDING;
        own[k] = min(x, y);
        left += x <= y;
        right += x > y;
    }
    SYNC;
    EACH_OWN(k) staged[first + k] = own[k];
    SYNC;
    SPREAD(i, min(PIECE, keep - start)) out[pair * keep + start + i] = RESULT(staged[i]);
}
% endif
