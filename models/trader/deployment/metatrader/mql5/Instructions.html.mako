<%
    trader = target.trader
    instrument = target.instrument
    description = trader.description
%>\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>rmat-cl adviser for ${target.symbol} ${target.timeframe}</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 48rem; margin: 2rem auto; padding: 0 1rem }
td, th { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0 }
</style>
<h1>An adviser for ${target.symbol} ${target.timeframe}</h1>
<p>It was trained on bars from ${description.first_bar} to ${description.last_bar}.
${trader.verdict}
% if not trader.has_edge:
<strong>So it trades in the Strategy Tester only, and stays flat on a chart.</strong>
% endif
% if len(trader.symbols) > 1:
That verdict is for ${", ".join(trader.symbols)} together. Export each into a folder of its own.
% endif
<p>${instrument.describe()} Lots and the balance are the terminal's own.
<p><strong>This source has not been compiled by MetaEditor, nor run in a terminal.</strong> It is
tested against a stand-in. Use the tester and a demo account first.

% if policy.supplied:
<h2>First, supply these features</h2>
<p>They come from your own code or data, so the graph cannot compute them. Fill in
<code>OwnFeature</code> in <code>Features.mqh</code>. It is asked for each of the last
${description.settings.window} closed bars, and gives the value as it was in training, unscaled.
Until then the adviser does not trade. <code>rmat-cl compare</code> shows whether yours are right.
<table>
<tr><th>Number<th>Feature<th>Mean in training<th>Deviation
% for number, name in enumerate(policy.supplied):
<% at = number - len(policy.supplied) %>\
<tr><td>${number}<td>${name}<td>${f"{description.scaler.mean[at]:.6g}"}
<td>${f"{description.scaler.deviation[at]:.6g}"}
% endfor
</table>
% if description.settings.extra_columns:
<p>A <code>column</code> is that column of the bar file. An empty cell has the value before it.
% endif
% if description.related:
<p>For another series, take at each bar its latest close that was no later than the bar's own.
A <code>change</code> is the difference of those over 1 or 24 bars, divided by the mean size of the
last 100 one-bar differences, or 0 if that is 0.
% endif
% endif

<h2>Test it</h2>
<ol>
<li>In MetaTrader 5, choose File, Open Data Folder. Copy this whole folder into
<code>MQL5\Experts</code>.
<li>Open <code>Adviser.mq5</code> in MetaEditor and press F7. Do so again after every export.
If it does not know <code>ONNX_USE_CPU_ONLY</code>, update the terminal, or write 0 in its place.
<li>In the terminal, open the Strategy Tester (Ctrl+R). Choose Adviser, ${target.symbol},
${target.timeframe}, "1 minute OHLC" or real ticks, and dates after ${description.last_bar[:10]}.
Positions under the smallest lot are not traded, so give a deposit like the balance above, and leave
"profit in pips" off. It waits until there are ${f"{policy.bars:,}"} closed bars.
<li>Its log is <code>rmat_${file_name}_16097_tester.csv</code> in <code>Common\Files</code>,
beside the terminal's data folder. Export the same bars, from two months earlier on, and run
<code>rmat-cl compare RUN LOG BARS</code> with the options of the export.
</ol>
<p>
% if timezone:
It takes the server's clock to be ${server_timezone}, and turns that into ${timezone}.
% else:
It takes the server's clock to be that of the training bars. If those came from elsewhere, export
again with <code>--timezone</code>.
% endif

<h2>Trade it</h2>
<p>Drag it onto a chart of ${target.symbol} ${target.timeframe}, and turn Algo Trading on.
<table>
<tr><td>Allow a real account<td>Off, it refuses one.
<tr><td>Trade although validation showed no edge<td>Off, such a run stays flat, and closes what it
holds.
<tr><td>Percent of equity<td>Positions are sized for this share of the account. A full one moves it
by about ${f"{instrument.volatility_percent:g}"}% a year, and a bad month by more.
<tr><td>Largest position<td>In lots.
<tr><td>Usual spreads<td>It opens and adds only while the spread is at most this many usual ones. It
closes at any.
<tr><td>Magic<td>It touches only positions with this number. A later export with the same number
takes them over. On a netting account, do not trade the symbol beside it.
</table>
<p>Stops and targets lie on the server, so they hold while the terminal is off. Nothing else does:
removing the adviser, or changing its chart's timeframe, leaves its position open.
<p><code>ForecastBands.mq5</code> draws the files of <code>rmat-cl forecast --out</code>.
It belongs in <code>MQL5\Indicators</code>, and the file in <code>MQL5\Files</code>.
</html>
