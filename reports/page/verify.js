// The page of `verify` is complete without a script, which only adds the buttons.
for (const code of document.querySelectorAll("pre")) code.closest("details").before(copyButton("Copy repro", () => code.textContent));
