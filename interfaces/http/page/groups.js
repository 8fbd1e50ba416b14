// Groups the tasks into a tree in which the children of each node fit on one ring.
//
// A task is an index into the `tasks` of GET /api/map, and a family is an index into its `families`.
// A node is { name, tasks, family, children }. A leaf represents one task, and has no `children`.

const MAX_CHILDREN = 32;
export const MIN_LINK_WEIGHT = 0.01;

/** Return the root node for a response of GET /api/map. Large groups are split by family, and then by name. */
export function buildGroupTree({ tasks: taskNames, families }) {
  const familyByTask = new Map(families.flatMap((members, family) => members.map((task) => [task, family])));
  const tasksWithoutFamily = [...taskNames.keys()].filter((task) => !familyByTask.has(task));

  const createGroup = (name, tasks, family) => ({ name, tasks, family, children: createChildren(tasks) });
  const createLeaf = (task) => ({ name: taskNames[task], tasks: [task], family: familyByTask.get(task) });

  function createChildren(tasks) {
    if (tasks.length <= MAX_CHILDREN) return tasks.map(createLeaf);
    const presentFamilies = [...new Set(tasks.map((task) => familyByTask.get(task)))];
    return presentFamilies.length > 1 ? splitByFamily(presentFamilies) : splitByName(tasks, presentFamilies[0]);
  }

  /** `presentFamilies` includes undefined if some of the tasks have no family. */
  function splitByFamily(presentFamilies) {
    const shownFamilies = presentFamilies.filter((family) => family !== undefined);
    // Two children are reserved: one for the remaining families, and one for the tasks without a family.
    const remainingFamilies = shownFamilies.length > MAX_CHILDREN - 1 ? shownFamilies.splice(MAX_CHILDREN - 2) : [];
    const groups = shownFamilies.map((family) => {
      const members = families[family];
      return createGroup(`like ${taskNames[members[0]]}`, members, family);
    });
    if (remainingFamilies.length) {
      const remainingTasks = remainingFamilies.flatMap((family) => families[family]);
      groups.push(createGroup(`${remainingFamilies.length} more families`, remainingTasks));
    }
    if (presentFamilies.includes(undefined)) groups.push(createGroup("in no family", tasksWithoutFamily));
    return groups;
  }

  function splitByName(tasks, family) {
    const sortedTasks = tasks.toSorted((a, b) => a - b); // the server lists the tasks in order of name
    const groupCount = Math.min(MAX_CHILDREN, Math.ceil(tasks.length / MAX_CHILDREN));
    const getStartIndex = (groupIndex) => Math.round((groupIndex * tasks.length) / groupCount);
    return Array.from({ length: groupCount }, (_, groupIndex) => {
      const members = sortedTasks.slice(getStartIndex(groupIndex), getStartIndex(groupIndex + 1));
      return createGroup(`from ${taskNames[members[0]]}`, members, family);
    });
  }

  return createGroup("All tasks", [...families.flat(), ...tasksWithoutFamily]);
}

/** Return the groups from `root` down to the parent of the leaf of `task`. */
export function findPathToTask(root, task) {
  const childGroup = root.children.find((child) => child.children && child.tasks.includes(task));
  return childGroup ? [root, ...findPathToTask(childGroup, task)] : [root];
}

/** Return the groups from `root` down through the given child indices, as far as those are groups. */
export function findPathByIndices(root, [childIndex, ...remainingIndices]) {
  const child = root.children[childIndex];
  return child?.children ? [root, ...findPathByIndices(child, remainingIndices)] : [root];
}

/**
 * Aggregate the grants between different nodes into one link for each ordered pair.
 * @param {object[]} nodes The children of one group.
 * @param {object[]} flows The grants in the response of GET /api/map.
 * @returns {object[]} Links { from, to, weight, flows }, where `from` and `to` are indices into `nodes`.
 */
export function aggregateLinks(nodes, flows) {
  const nodeIndexByTask = new Map(nodes.flatMap((node, index) => node.tasks.map((task) => [task, index])));
  const links = new Map();
  for (const flow of flows) {
    const from = nodeIndexByTask.get(flow.source);
    const to = nodeIndexByTask.get(flow.target);
    if (from === undefined || to === undefined || from === to) continue;
    const key = from * nodes.length + to;
    if (!links.has(key)) links.set(key, { from, to, weight: 0, flows: [] });
    const link = links.get(key);
    link.weight += Math.max(flow.similarity, MIN_LINK_WEIGHT);
    link.flows.push(flow);
  }
  return [...links.values()];
}
