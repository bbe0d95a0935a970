// The features that the graph cannot compute. This file is yours: rmat-cl keeps it for as long as
// the run's features have these names, which it knows by the mark ${signature}.
//
// Give a feature's value at the close of rates[bar], as your Python gave it in training, and before
// any scaling. The rates are closed bars, oldest first. Read nothing later than that close.
// While any value is EMPTY_VALUE, the adviser decides nothing.
double OwnFeature(int feature, const MqlRates &rates[], int bar) {
    switch (feature) {
% for number, name in enumerate(names):
    case ${number}: // ${name}
        return EMPTY_VALUE;
% endfor
    }
    return EMPTY_VALUE;
}
