// The transitions of a study step. Prices do not depend on our actions, so one bar serves several
// accounts and actions:
//
//   draw 0    a stored trajectory's account, and its action    (a real trader's, if there is one)
//   draw 1    a stored trajectory's account, and a random action
//   others    the account after a random action on the bar before, and a random action
//
// Each draw is followed by its mirror image, short for long. Good trajectories were picked with
// hindsight; without their mirrors, a position would give away the next price.
<%include file="/trader/agent.cl"/>

#define EPISODE_LENGTH ${episode} // bars in a trajectory
#define KEPT ${kept} // trajectories of an episode, best first; one more slot holds real trades
#define RANDOMS (2 * ACTION_SIZE + 1)

// The reward's parts. Realising a profit earns no money, so the balance counts for little.
#define BALANCE_WEIGHT 0.02f
#define EQUITY_WEIGHT 0.98f
#define FLAT_PENALTY 0.002f

Account mirrored(Account account, const Bar *bar) {
    const long profit = open_profit(&account, bar->close, bar);
    account.steps = -account.steps;
    account.basis += open_profit(&account, bar->close, bar) - profit;
    account.stop = 2 * bar->close + bar->spread - account.stop;
    return account;
}

float reward_of(const Account *after, const Events *events, const Terms *terms) {
    const float earned = BALANCE_WEIGHT * (after->balance - after->previous_balance) +
                         EQUITY_WEIGHT * (events->equity - after->previous_equity);
    const float penalty = events->order.steps ? 0.0f : FLAT_PENALTY;
    return clamp(earned / money_unit(after->previous_equity, terms), -6.0f, 6.0f) - penalty;
}

// What changing the position by a full one costs at the next open, in the reward's units.
float trading_cost(const Bar *now, const Bar *next, const Terms *terms) {
    const float commission = magnitude(next->open) * ((float)terms->commission_rate / RATE_UNIT);
    const float points = 0.5f * next->spread + next->slippage + commission;
    return (CENTS * points + next->commission) / now->move;
}

kernel void transitions(
    global const long *bar_table,       // [bars] of Bar
    global const float *clocks,         // [bars, CLOCKS]
    global const long *term_table,      // [markets] of Terms
    global const long *episodes,        // [rows], which episode each row of the buffer holds
    global const float *stored_weights, // [rows, KEPT + 1], for imitation; negative if empty
    global const long *stored_accounts, // [rows, KEPT + 1, EPISODE_LENGTH] of Account
    global const float *stored_actions, // [rows, KEPT + 1, EPISODE_LENGTH, ACTION_SIZE]
    global const long *sampled_bars,    // [samples]
    global const float *randoms,        // [samples, draws, RANDOMS], uniform
    global float *observations,         // [samples, 2 * draws, OBSERVATION_SIZE]
    global float *next_observations,    // likewise
    global float *actions,              // [samples, 2 * draws, ACTION_SIZE]
    global float *rewards,              // [samples, 2 * draws]
    global float *costs,                // likewise
    global float *imitation,            // likewise
    int samples, int draws, int rows, int first_bar) {
    const int item = get_global_id(0);
    if (item >= samples * draws * 2)
        return;
    const bool is_mirror = item % 2;
    const int draw = item / 2 % draws;
    global const float *random = randoms + item / 2 * RANDOMS;
    global const Bar *bars = (global const Bar *)bar_table;
    const long bar = sampled_bars[item / 2 / draws];
    const Bar now = bars[bar];
    const Bar next = bars[bar + 1];
    const Terms terms = ((global const Terms *)term_table)[now.market];

    // Squaring a uniform number favours the first slots, which hold the best trajectories.
    const long episode = (bar - first_bar) / EPISODE_LENGTH;
    const long row = episode % rows;
    const bool is_real = draw == 0 && stored_weights[row * (KEPT + 1) + KEPT] >= 0;
    const float uniform = random[2 * ACTION_SIZE];
    const int rank = min((int)(uniform * uniform * KEPT), KEPT - 1);
    const long slot = row * (KEPT + 1) + (is_real ? KEPT : rank);
    const bool is_stored = draw < 2 && episodes[row] == episode && stored_weights[slot] >= 0;
    const bool is_recorded = is_stored && draw == 0;
    const long stored = slot * EPISODE_LENGTH + (bar - first_bar) % EPISODE_LENGTH;

    float action[ACTION_SIZE];
    Account account;
    if (is_stored) {
        account = ((global const Account *)stored_accounts)[stored];
    } else {
        const Bar before = bars[bar - 1];
        for (int i = 0; i < ACTION_SIZE; i++)
            action[i] = random[ACTION_SIZE + i];
        account = new_account(bar - 1, &terms);
        const Order order = decide(&account, action, &before, &terms);
        Bar entered = now; // a position can be held in a pause, though not opened in it
        entered.can_trade = 1;
        advance(&account, order, false, &before, &entered, &terms);
    }
    if (is_mirror)
        account = mirrored(account, &now);
    for (int i = 0; i < ACTION_SIZE; i++) {
        const int source = is_mirror ? (i + ACTION_SIZE / 2) % ACTION_SIZE : i;
        action[i] = is_recorded ? stored_actions[stored * ACTION_SIZE + source] : random[source];
        actions[item * ACTION_SIZE + i] = action[i];
    }

    observe(observations + item * OBSERVATION_SIZE, &account, &now, clocks, &terms);
    const Order order = decide(&account, action, &now, &terms);
    const Events events = advance(&account, order, false, &now, &next, &terms);
    observe(next_observations + item * OBSERVATION_SIZE, &account, &next, clocks, &terms);
    rewards[item] = reward_of(&account, &events, &terms);
    costs[item] = trading_cost(&now, &next, &terms);
    imitation[item] = is_recorded && !is_mirror ? stored_weights[slot] : 0.0f;
}
