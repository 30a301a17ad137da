"""A .NET method as C#: a front end and a printer around the structuring that C has."""
