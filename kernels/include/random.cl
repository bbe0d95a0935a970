## Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3",
## 2011): two random words from a key and a counter, with no state. Needs real.cl; each lane has
## its own counter.

<%def name="declare(lanes)">
<% merging.defines(macros="word as_word READ_KEY") %>
<% merging.defines(functions="threefry unit_interval random_uniform") %>
#define word uint${lanes if lanes > 1 else ""}
#define as_word as_uint${lanes if lanes > 1 else ""}

// Replaces the counter (x, y) with its random words.
INLINE void threefry(uint2 key, word *x, word *y) {
    const uint keys[3] = {key.x, key.y, key.x ^ key.y ^ 0x1BD11BDA};
    const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    word a = *x + keys[0];
    word b = *y + keys[1];
    UNROLL for (int round = 0; round < 20; round++) {
        a += b;
        b = (b << rotations[round % 8] | b >> (32 - rotations[round % 8])) ^ a;
        if (round % 4 == 3) {
            a += keys[(round / 4 + 1) % 3];
            b += keys[(round / 4 + 2) % 3] + (uint)(round / 4 + 1);
        }
    }
    *x = a;
    *y = b;
}

// Uniform in [0, 1), in steps of 2^-24.
INLINE real unit_interval(word bits) {
    return convert_float${lanes if lanes > 1 else ""}(as_whole(bits >> 8)) * 0x1p-24f;
}

INLINE real random_uniform(uint2 key, whole first, whole second) {
    word x = as_word(first);
    word y = as_word(second);
    threefry(key, &x, &y);
    return unit_interval(x);
}

#define READ_KEY(key) (uint2)((uint)key[0], (uint)key[1])
</%def>
