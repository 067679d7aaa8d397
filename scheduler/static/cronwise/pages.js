// Tells the server the viewer's zone, keeps live pages fresh, and asks before what cannot be undone.
(() => {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const knowsZone = () => document.cookie.split("; ").includes(`cronwise_zone=${zone}`);
  const wasKnown = knowsZone();
  document.cookie = `cronwise_zone=${zone}; path=/; max-age=31536000; samesite=lax`;

  const FOCUSABLE = "a[href], button, summary";
  const served = new Map();

  function replace(part, fresh) {
    if (served.get(part.id) === fresh.outerHTML) return;
    served.set(part.id, fresh.outerHTML);
    const focused = [...part.querySelectorAll(FOCUSABLE)].includes(document.activeElement) && document.activeElement;
    const folds = [...part.querySelectorAll("details")];
    fresh.querySelectorAll("details").forEach((fold, number) => (fold.open = folds[number]?.open ?? fold.open));
    part.replaceWith(fresh);
    // Only to the very same control, so that Enter never presses one that has taken its place.
    [...fresh.querySelectorAll(FOCUSABLE)].find((each) => focused && each.isEqualNode(focused))?.focus({ preventScroll: true });
  }

  async function refresh() {
    const undisturbed = () => !document.hidden && getSelection().isCollapsed;
    try {
      const answer = undisturbed() && (await fetch(location.href, { redirect: "error" }));
      const page = answer.ok && new DOMParser().parseFromString(await answer.text(), "text/html");
      for (const part of page ? document.querySelectorAll("[data-live]") : []) replace(part, page.getElementById(part.id) ?? part);
    } catch {
      document.getElementById("health").innerHTML = '<div class="cw-notice error" role="alert">This page is out of date: the server does not answer, or you were logged out.</div>';
      served.delete("health");
    }
    plan();
  }

  function plan() {
    const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
    if (seconds) setTimeout(refresh, seconds * 1000);
  }

  addEventListener("DOMContentLoaded", () => {
    const shown = document.querySelector("[data-zone]")?.dataset.zone;
    if (!wasKnown && knowsZone() && shown && shown !== zone && !document.querySelector("#content form[method=post] :is(textarea, select)")) location.replace(location.href);
    plan();
  });
  addEventListener("submit", (event) => {
    const question = event.submitter?.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });
  addEventListener("change", ({ target }) => {
    if (target.matches("[data-all]")) target.form.querySelectorAll("[type=checkbox][name=id]").forEach((box) => (box.checked = target.checked));
  });
})();
