/** A function that runs again only when an argument differs from last time. States and replies are never altered. */
export function memo(compute) {
  let last, result;
  return (...given) => {
    if (!last || given.some((argument, at) => argument !== last[at])) [result, last] = [compute(...given), given];
    return result;
  };
}
