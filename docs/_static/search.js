// A search for a name as it is written in code, such as mg.save or nn.Linear, leads with its entry.
// The reference knows these as minigrad.save and minigrad.nn.Linear.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return; // only the search page loads Sphinx's search
  const query = Search.query;
  Search.query = (text) => {
    const name = text.trim().replace(/^(mg|minigrad)\./i, "").replace(/\(\)$/, "");
    const entry = `minigrad.${name}`.toLowerCase();
    Scorer.score = ([, title, , , score]) => (title.toLowerCase() === entry ? score + 1000 : score);
    query(name);
  };
});
