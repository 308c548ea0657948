// To the search, a leading dash means "without this word", so a flag as typed would find nothing.
document.querySelector(".md-search__input").addEventListener("input", ({ target }) => {
  const words = target.value.replace(/(^|\s)--(?=\w)/g, "$1");
  if (words !== target.value) target.value = words;
});
