// The page of `verify` is complete without a script, which only adds the buttons.
for (const code of document.querySelectorAll("details pre")) code.closest("details").before(copyButton("Copy repro", () => code.textContent));
for (const code of document.querySelectorAll("pre.argument")) code.before(copyButton("Copy list", () => code.textContent));
