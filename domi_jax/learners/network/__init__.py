"""A backbone's network as a learner, and the one loop that trains it.

`learner` turns a request into a `run`. `groups` decides which runs train side by side, and `loop`
trains them: `feed` brings the rows to the devices, and `programs` are the compiled steps. The
result is a `trained` network. `stopping` says when it is done, and `resume` has the checkpoint.
"""
