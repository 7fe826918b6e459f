"""Make a pooled query stop when the task that awaits it is cancelled.

`core` holds the logic and needs only the standard library; each other module binds it to one driver.
"""
