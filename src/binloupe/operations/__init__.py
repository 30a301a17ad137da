"""Everything that a user can do: a typed request in, a typed result out. `catalogue` lists it all."""
