// Extras only: the page is whole without them.

const filters = document.querySelector(".filters");
if (filters) {
  filters.hidden = false;
  filters.addEventListener("change", () => {
    const wanted = [...new FormData(filters)].filter(([, value]) => value);
    for (const item of document.querySelectorAll("[data-driver]")) {
      item.hidden = !wanted.every(([facet, value]) => item.dataset[facet] === value);
    }
  });
}

// Not every browser unfolds what a link leads to.
function unfold() {
  const target = document.getElementById(location.hash.slice(1));
  const fold = target?.closest("details");
  if (fold && !fold.open) {
    fold.open = true;
    target.scrollIntoView();
  }
}
addEventListener("hashchange", unfold);
unfold();
