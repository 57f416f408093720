// Pointing at a mark of the stack, or at its label, shows that mark alone.
for (const stack of all(".stack")) {
  const [shapes, labels] = [all(".landmark", stack), all("li a", stack)];
  const point = ({ type, target }) => {
    const link = ["pointerover", "focusin"].includes(type) ? target.closest("a") : null;
    const pointed = Math.max(shapes.indexOf(link), labels.indexOf(link));
    for (const parts of [shapes, labels]) {
      parts.forEach((part, index) => part.classList.toggle("dimmed", pointed >= 0 && index !== pointed));
    }
  };
  for (const type of ["pointerover", "pointerleave", "focusin", "focusout"]) stack.addEventListener(type, point);
}
