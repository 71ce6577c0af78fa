-- Settle the cases that were waiting for a reader whom the team no longer has.
-- include: answers
-- include: queue
-- include: readings

for _, place in ipairs(args.places) do
  local case = load_case(place)
  if case and case.state == 'waiting' and #case.verdicts > 0 and not has_fresh_reader(case) then
    settle(case)
  end
end
