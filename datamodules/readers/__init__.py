"""Everything that parses a user's file: fields, tables and airfoils."""
