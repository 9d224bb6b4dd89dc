// Requests to the API, and keeping a page up to date.
export const SIGNED_OUT = "hubtune:signed-out";

export async function request(method, path, { signal, key } = {}) {
  // The server takes the cookie for a change only with this header, which other sites cannot send.
  const headers = { "X-Hubtune-Dashboard": "1" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { method, headers, signal });
  if (response.ok) return response.status === 204 ? null : response.json();
  if (response.status === 401 && !key) dispatchEvent(new Event(SIGNED_OUT));
  const { error } = await response.json();
  throw Object.assign(new Error(error.message), error);
}

// Calls `update` about once a second while the tab is in view, until `signal` fires.
export async function keepFresh(signal, update) {
  const notice = document.querySelector("#notice");
  while (!signal.aborted) {
    if (!document.hidden) {
      let problem = "";
      try {
        await update();
      } catch (error) {
        if (!signal.aborted) problem = error.code ? error.message : "The server is not answering.";
      }
      notice.textContent = problem;
      notice.hidden = !problem;
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
