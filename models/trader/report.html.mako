<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>${title}: ${heading}</title>
<style>
  body { font: 15px/1.5 system-ui, sans-serif; color: #1d2330; background: #fff; max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
  h1 { margin-bottom: 0; }
  h2 { margin: 2.2rem 0 0.4rem; font-size: 1.15rem; }
  p { margin: 0.3rem 0 0.8rem; color: #525a69; overflow-wrap: anywhere; }
  .verdict { color: inherit; background: #f1f5fb; border-left: 4px solid #1f5fa8; padding: 0.7rem 1rem; }
  .scroll { overflow: auto; max-height: 40rem; }
  table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap; }
  th, td { padding: 0.25rem 0.6rem; text-align: right; border-bottom: 1px solid #e6e9ef; }
  th { position: sticky; top: 0; background: #f7f8fa; }
  th:first-child, td:first-child { text-align: left; }
  img { width: 100%; }
</style>
</head>
<body>
<h1>${title}</h1>
<p>${heading}</p>
<p class="verdict">${verdict}</p>
% for note in notes:
<p>${note}</p>
% endfor
% for section in sections:
<h2>${section.title}</h2>
  % if section.note:
<p>${section.note}</p>
  % endif
  % if section.image:
<img alt="${section.title}" src="data:image/png;base64,${section.image}">
  % endif
  % if section.table:
<div class="scroll"><table>
<thead><tr>
    % for cell in section.table[0]:
<th>${cell}</th>\
    % endfor
</tr></thead>
<tbody>
    % for row in section.table[1:]:
<tr>\
      % for cell in row:
<td>${cell}</td>\
      % endfor
</tr>
    % endfor
</tbody>
</table></div>
  % endif
% endfor
</body>
</html>
