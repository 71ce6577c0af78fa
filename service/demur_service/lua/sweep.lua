-- Return expired cases, forget revoked reviewers, and name the team.
-- include: answers
-- include: queue
-- include: readings

expire_leases()
for _, claimer in ipairs(claimers()) do
  if call('SISMEMBER', key('reviewers'), claimer) + call('SISMEMBER', key('admins'), claimer) == 0 then
    call('ZREM', model_key('claimers'), claimer)
    call('UNLINK', model_key('lane', 'again', claimer))
  end
end
return team()
