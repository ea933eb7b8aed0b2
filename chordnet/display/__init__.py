"""Terminal charts, plots, reports and notebook views."""
