// Calling the console's API, and asking for the token when it wants one.

import { byId, onSubmit } from "./dom.js";

let signIn = null;

function askForToken() {
  byId("token-problem").hidden = !sessionStorage.getItem("token");
  if (!signIn) {
    signIn = Promise.withResolvers();
    byId("sign-in").showModal();
  }
  return signIn.promise;
}

onSubmit(byId("token-form"), () => {
  sessionStorage.setItem("token", byId("token-form").elements.token.value.trim());
  byId("token-form").reset();
  byId("sign-in").close();
});

byId("sign-in").addEventListener("close", () => {
  signIn.resolve();
  signIn = null;
});

// call returns the answer's value, or throws its error. Each line before that is progress.
export async function call(name, request = {}, onProgress = () => {}) {
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` },
    body: JSON.stringify(request),
  }).catch(() => {
    throw new Error("The console's worker cannot be reached.");
  });
  if (response.status === 401) {
    await askForToken();
    return call(name, request, onProgress);
  }
  if (!response.ok) {
    throw new Error(await response.text());
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const chunk = await reader.read().catch(() => ({ done: true }));
    if (chunk.done) {
      throw new Error("The connection was lost. A job that had begun goes on.");
    }
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw new Error(line.error);
      if (line.value) return line.value;
      onProgress(line.progress);
    }
  }
}
