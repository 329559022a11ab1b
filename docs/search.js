// These are Sphinx's own weights. Among equal matches, a guide comes first and a benchmark last,
// and a title that begins like the query wins a tie.
var Scorer = {
  score: ([page, title, anchor, description, score]) => {
    const stem = new URLSearchParams(location.search).get("q").toLowerCase().slice(0, 5);
    const part = { guides: 2, benchmarks: -1 }[page.split("/")[1]] ?? 0;
    return score + part + (title.toLowerCase().startsWith(stem) ? 0.5 : 0);
  },
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
};
