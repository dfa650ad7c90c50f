// Gives the Temporal UI's list Perdure's columns, once, and goes on to the page in the fragment.
const { namespace, columns } = document.documentElement.dataset;
if (!localStorage.getItem("perdure-columns")) {
  const labels = columns.split(",").map((label) => ({ label }));
  localStorage.setItem("namespace-workflow-table-columns", JSON.stringify({ [namespace]: labels }));
  localStorage.setItem("perdure-columns", "set");
}
const path = location.hash.slice(1);
location.replace(path.startsWith("/namespaces/") ? path : "/");
