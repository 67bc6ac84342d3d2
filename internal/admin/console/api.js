/**
 * Calls the node's admin API, with POST if there is a body.
 * @param {string} path below /api/
 * @param {object} [body]
 */
export async function call(path, body) {
  // Not relative to the page, whose URL may hold a password, which fetch refuses.
  const url = `${location.origin}${location.pathname}api/${path}`;
  const response = await fetch(url, body && { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("The node does not answer.");
  });
  const answer = await response.json().catch(() => {
    throw new Error(`The node answered ${response.status} ${response.statusText}.`);
  });
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
