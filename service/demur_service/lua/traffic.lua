-- include: traffic

return last_hour(read_totals())
