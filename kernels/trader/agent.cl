// What the networks observe of an account, and what their actions mean. Nothing here depends on
// the account's size or on the instrument: money is measured in typical bars at a full position.
<%include file="/trader/account.cl"/>

#define OBSERVATION_SIZE 12
#define CLOCKS 4
#define ACTION_SIZE 6 // volume, target and stop for buying, then for selling

// What a typical bar earns or loses at a full position.
float money_unit(long equity, const Terms *terms) {
    return fmax((float)equity * ((float)terms->risk_rate / RATE_UNIT), 1.0f);
}

float full_position(const Account *account, const Bar *bar, const Terms *terms) {
    return money_unit(equity_at_close(account, bar), terms) / bar->move;
}

long distance_of(float fraction, const Bar *bar, const Terms *terms) {
    const long moves = terms->max_moves;
    const long widest = moves ? moves * bar->move / CENTS : terms->max_distance;
    const long ticks = convert_long_sat_rte(fraction * (widest / terms->tick));
    return max(ticks * terms->tick, terms->min_distance);
}

Order decide(const Account *account, const float *action, const Bar *bar, const Terms *terms) {
    const float net = action[0] - action[3];
    const long steps = convert_long_sat_rte(net * full_position(account, bar, terms));
    const long target = distance_of(net > 0 ? action[1] : action[4], bar, terms);
    const long stop = distance_of(net > 0 ? action[2] : action[5], bar, terms);
    return place(account, steps, target, stop, bar, terms);
}

float squash_money(long money, float unit) { return clamp(0.25f * money / unit, -4.0f, 4.0f); }

void observe(global float *observation, const Account *account, const Bar *bar,
             global const float *clocks, const Terms *terms) {
    const long equity = equity_at_close(account, bar);
    const float unit = money_unit(equity, terms);
    const float position = account->steps / full_position(account, bar, terms);
    const float profit = squash_money(equity - account->balance, unit);
    observation[0] = squash_money(account->balance - account->previous_balance, unit);
    observation[1] = squash_money(equity - account->previous_balance, unit);
    observation[2] = squash_money(equity - account->previous_equity, unit);
    observation[3] = clamp(position, 0.0f, 2.0f);
    observation[4] = clamp(-position, 0.0f, 2.0f);
    observation[5] = position > 0 ? profit : 0.0f;
    observation[6] = position < 0 ? profit : 0.0f;
    observation[7] = account->age / (account->age + 24.0f);
    for (int i = 0; i < CLOCKS; i++)
        observation[8 + i] = clocks[account->bar * CLOCKS + i];
}
