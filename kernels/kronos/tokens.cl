// Kronos's binary spherical quantiser: a token is the signs of its latent, least significant bit
// first.

// ids[t] holds the signs of latents[t, first : first + bits]. A NaN gives -1, which no embedding
// accepts.
kernel void signs_to_ids(global const float *latents, global int *ids,
                         int tokens, int width, int first, int bits) {
    const int token = get_global_id(0);
    if (token >= tokens) return;
    global const float *latent = latents + (long)token * width + first;
    int id = 0;
    for (int bit = 0; bit < bits; bit++) id |= isnan(latent[bit]) ? -1 : (latent[bit] > 0) << bit;
    ids[token] = id;
}

// codes[t] is ±scale for each bit of low[t], then for each bit of high[t]. An id out of range gives
// NaN.
kernel void ids_to_codes(global const int *low, global const int *high, global float *codes,
                         int tokens, int low_bits, int high_bits, float scale) {
    const int width = low_bits + high_bits;
    const int token = get_global_id(0) / width;
    const int column = get_global_id(0) % width;
    if (token >= tokens) return;
    const bool is_low = column < low_bits;
    const uint id = is_low ? low[token] : high[token];
    const int bit = is_low ? column : column - low_bits;
    const float code = (id >> bit) & 1 ? scale : -scale;
    const bool is_too_large = id >> (is_low ? low_bits : high_bits);
    codes[get_global_id(0)] = is_too_large ? NAN : code;
}
