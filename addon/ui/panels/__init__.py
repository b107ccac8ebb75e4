"""The panels and menus of the sidebar tab. They only draw; all changes go through operators and properties."""
