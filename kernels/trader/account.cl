// The rules of trading. Training, backtests and signals all go through this file.
//
// Prices are bid prices in points, and volumes are lot steps, negative when short. Money is in
// hundredths of what one point earns on one lot step, so that every sum is exact.
// models/trader/market/ lists the same structures, in quotes.py and simulator.py.

#define CENTS 100L           // money per point and lot step
#define FAR (1L << 50)       // the distance of a stop or target that is not set
#define RATE_UNIT 100000000L // rates are integers, in these parts of one

enum { NO_EXIT, STOP, TARGET, STOP_OUT, END };

typedef struct {
    long open, high, low, close, spread;
    long move;                  // what a typical recent bar earns or loses on one lot step
    long swap_long, swap_short; // the charge for carrying one lot step into this bar
    long slippage;              // against every fill but a target's
    long commission;            // on one lot step, beside the share of the price
    long can_trade;             // 0 in a pause: around the rollover, or in a closed market
    long may_long, may_short;   // whether the trader's own limits allow that side in this bar
    long market;                // its row of the table of terms, where markets lie end to end
} Bar;

typedef struct {
    long commission_rate, minimum_steps, maximum_steps, leverage, stop_out_percent;
    long tick, min_distance, max_distance;
    long max_moves;  // if not 0, the widest distance in typical moves, in place of max_distance
    long risk_rate;  // the share of equity that a typical bar moves at a full position
    long balance;    // of a new account
    long max_equity; // more than this buys no larger position, so that nothing overflows
} Terms;

typedef struct {
    long bar; // the latest closed bar
    long balance, steps;
    long basis; // what the position cost, negative when short
    long stop, age, previous_balance, previous_equity;
} Account;

typedef struct {
    long steps, stop, target;
} Order;

// `profit` is after spread and slippage, which are in the price, and before commission.
typedef struct {
    long steps, price, profit, commission, spread, slippage;
} Fill;

// All that happens in one bar, in order.
typedef struct {
    Order order;
    long swap;
    Fill reduce, add, exit;
    long exit_reason, balance, equity;
} Events;

// Not (steps > 0) - (steps < 0), which Mesa 22.3's rusticl takes to be positive.
long side_of(long steps) { return clamp(steps, -1L, 1L); }

long magnitude(long value) { return abs(value); } // abs itself is unsigned

// A long closes at the bid, and a short at the ask.
long closing_price(long steps, long bid, const Bar *bar) {
    return steps < 0 ? bid + bar->spread : bid;
}

long open_profit(const Account *account, long bid, const Bar *bar) {
    return account->steps * closing_price(account->steps, bid, bar) * CENTS - account->basis;
}

long equity_at_close(const Account *account, const Bar *bar) {
    return account->balance + open_profit(account, bar->close, bar);
}

Account new_account(long bar, const Terms *terms) {
    return (Account){bar, terms->balance, 0, 0, 0, 0, terms->balance, terms->balance};
}

// The order for a wanted position, at the close of `bar`. A distance of 0 sets no stop or target.
Order place(const Account *account, long steps, long target_distance, long stop_distance,
            const Bar *bar, const Terms *terms) {
    const long side = side_of(steps);
    const long held = max(side * account->steps, 0L);
    const long equity = clamp(equity_at_close(account, bar), 0L, terms->max_equity);
    const long affordable = equity * terms->leverage / (max(magnitude(bar->close), 1L) * CENTS);
    const long size = min(min(magnitude(steps), terms->maximum_steps), max(affordable, held));
    if (size < terms->minimum_steps)
        return (Order){0, 0, 0};

    const long price = closing_price(steps, bar->close, bar);
    long stop = price - side * (stop_distance ? stop_distance : FAR);
    if (held && side * account->stop > side * stop)
        stop = account->stop; // an open stop only tightens
    return (Order){side * size, stop, price + side * (target_distance ? target_distance : FAR)};
}

// The position and its stop as they are, with no target.
Order unchanged(const Account *account) {
    return (Order){account->steps, account->stop, side_of(account->steps) * FAR};
}

// On one lot step, rounded up. CENTS divides the unit, so that the product cannot overflow.
long commission_at(long price, const Bar *bar, const Terms *terms) {
    const long unit = RATE_UNIT / CENTS;
    return (magnitude(price) * terms->commission_rate + unit - 1) / unit + bar->commission;
}

// Buys `steps`, or sells if it is negative, while the bid is `bid`. It never reverses a position.
Fill deal(Account *account, long steps, long bid, long slippage, const Bar *bar,
          const Terms *terms) {
    const long size = magnitude(steps);
    const long spread = steps > 0 ? bar->spread : 0;
    const long price = bid + spread + side_of(steps) * slippage;
    const long commission = size * commission_at(price, bar, terms);

    long profit = 0;
    if (side_of(steps) == -side_of(account->steps)) {
        // A partial close takes the average entry price. The last close settles the rounding.
        const bool is_partial = steps != -account->steps;
        const long released =
            is_partial ? account->basis / account->steps * -steps : account->basis;
        profit = -steps * price * CENTS - released;
        account->basis -= released;
    } else {
        account->basis += steps * price * CENTS;
    }
    account->steps += steps;
    account->balance += profit - commission;
    return (Fill){steps, price, profit, commission, size * spread * CENTS, size * slippage * CENTS};
}

// Closes the position if the bar reaches its stop, its margin's limit or its target. The worse
// outcome counts first. Prices here are closing prices times the side, so that higher is better
// for longs and shorts alike.
void exit_inside(Account *account, Events *events, bool is_last, const Bar *bar,
                 const Terms *terms) {
    const long steps = account->steps;
    const long side = side_of(steps);
    const long size = magnitude(steps);
    const long open = side * closing_price(steps, bar->open, bar);
    const long worst = side * closing_price(steps, side > 0 ? bar->low : bar->high, bar);
    const long best = side * closing_price(steps, side > 0 ? bar->high : bar->low, bar);

    long stop = side * account->stop;
    long reason = STOP;
    const long margin = size * magnitude(bar->open) * CENTS / terms->leverage;
    const long needed = margin / 100 * terms->stop_out_percent - account->balance + account->basis;
    if (size * CENTS * worst <= needed) {
        const long level = needed / (size * CENTS) - (needed % (size * CENTS) < 0); // rounded down
        reason = level > stop ? STOP_OUT : STOP;
        stop = max(stop, level);
    }

    long price;
    if (worst <= stop) {
        price = min(stop, open);
    } else if (best >= side * events->order.target) {
        price = max(side * events->order.target, open);
        reason = TARGET;
    } else if (is_last) {
        price = side * closing_price(steps, bar->close, bar);
        reason = END;
    } else {
        return;
    }
    const long bid = side * price - closing_price(steps, 0, bar);
    events->exit = deal(account, -steps, bid, reason == TARGET ? 0 : bar->slippage, bar, terms);
    events->exit_reason = reason;
}

// Fills an order placed at the close of `now` at the open of `next`, and lives through that bar.
// In a pause no order is taken. Its bars hold only prices that can be trusted (market/pauses.py).
// An order that the trader's limits forbid is one to be flat (market/limits.py).
Events advance(Account *account, Order order, bool is_last, const Bar *now, const Bar *next,
               const Terms *terms) {
    if (!next->can_trade)
        order = unchanged(account);
    else if (!(order.steps > 0 ? next->may_long : next->may_short))
        order = (Order){0, 0, 0};
    Events events = {order};
    account->previous_balance = account->balance;
    account->previous_equity = equity_at_close(account, now);

    const long swap = account->steps > 0 ? next->swap_long : next->swap_short;
    events.swap = magnitude(account->steps) * swap;
    account->balance -= events.swap;

    const long side = side_of(account->steps);
    const long kept = side * clamp(side * order.steps, 0L, magnitude(account->steps));
    const long slippage = next->slippage;
    if (kept != account->steps)
        events.reduce = deal(account, kept - account->steps, next->open, slippage, next, terms);
    if (order.steps != kept)
        events.add = deal(account, order.steps - kept, next->open, slippage, next, terms);
    account->stop = order.stop;
    if (account->steps)
        exit_inside(account, &events, is_last, next, terms);

    account->bar += 1;
    if (account->steps) {
        account->age = kept ? account->age + 1 : 1;
    } else {
        account->age = 0;
        account->stop = 0;
    }
    events.balance = account->balance;
    events.equity = equity_at_close(account, next);
    return events;
}
