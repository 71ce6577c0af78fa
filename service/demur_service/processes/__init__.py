"""The processes of one replica: a supervisor, its workers, its Redis and its model hosts."""
