// A circuit's menu offers only the parts that are drawn at its slider's size, and the one that is selected.
for (const holder of all('.chart[data-figure^="circuit.graph."]')) {
  const offerDrawn = () => {
    const parts = new Set(all(".role-mark > *", holder).map((mark) => mark.__data__?.datum?.node));
    for (const option of all("option", holder)) option.hidden = option.disabled = !option.selected && !parts.has(option.text);
  };
  new MutationObserver(offerDrawn).observe(holder, { childList: true, subtree: true });
}
